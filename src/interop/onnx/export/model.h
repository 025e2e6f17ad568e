#pragma once

#include "formats/onnx.h"
#include "model/model.h"
#include "model/scaling.h"

namespace trainer::to_onnx {

/// It marks the files that `exported` has led to.
inline constexpr const char* kProducer = "trainer";

/// What the model predicts, for any batch and any of its free sizes. `values` are its variables'.
onnx::Model exported(const Model& model, std::vector<onnx::Floats> values,
                     const Scalings& scalings = {});

}  // namespace trainer::to_onnx
