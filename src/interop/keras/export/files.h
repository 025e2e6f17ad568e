#pragma once

#include <functional>
#include <span>

#include "base/files.h"
#include "interop/keras/origin.h"
#include "interop/keras/outline.h"

namespace trainer::keras {

/// A model in Keras's own words.
struct SavedModel {
  Version version;
  std::string config;  ///< JSON.
  Outline outline;
  bool has_ellipsis = false;          ///< In a subscript.
  bool has_operation_layers = false;  ///< Those that Keras 2 has for a formula.
  std::string settings;               ///< trainer's own, which Keras ignores.
};

/// The values of the variable at that position.
using WeightValues = std::function<std::span<const float>(std::size_t)>;

void write_archive(const Path& path, const SavedModel& model, const Variables& variables,
                   const WeightValues& values);
void write_legacy_hdf5(const Path& path, const SavedModel& model, const Variables& variables,
                       const WeightValues& values);

/// Whether one of those two has written the file.
bool was_exported(const Path& path);

}  // namespace trainer::keras
