#pragma once

#include "interop/weight_files.h"

namespace trainer {

/// Pairs the layers of an ONNX file with the model's, by name.
FileWeights from_onnx(const Path& file, const Model& model);

}  // namespace trainer
