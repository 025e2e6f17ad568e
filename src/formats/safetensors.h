#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/shape.h"

namespace trainer {

struct NamedArray {
  std::string name;
  Shape shape;
  std::span<const float> values;
};

/// Replaces the file in one step.
void write_safetensors(const Path& path, const std::vector<NamedArray>& arrays);

/// Whether `write_safetensors` made this file.
bool is_own_safetensors(const Path& path);

}  // namespace trainer
