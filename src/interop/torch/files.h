#pragma once

// A state_dict in a .safetensors file, for a model that was imported from PyTorch.

#include "base/log.h"
#include "formats/safetensors.h"
#include "interop/weight_files.h"

namespace trainer::torch {

/// Whether the model comes from PyTorch, and the file's names are not the paths of variables.
bool holds_state_dict(const SafetensorsFile& file, const Model& model);

FileWeights read_state_dict(const std::shared_ptr<const SafetensorsFile>& file, const Model& model);

/// `values` has an array for each variable. `original` is the module's own state_dict, or empty. It
/// supplies the arrays that the forward pass never reads, which no ONNX file has.
void write_state_dict(const Path& path, const Model& model,
                      const std::vector<std::vector<float>>& values, const Path& original,
                      Log& log);

}  // namespace trainer::torch
