#pragma once

#include "interop/onnx/import/walk.h"

namespace trainer::onnx::importing {

/// Records where each array of a PyTorch module has gone. Those that no layer holds, such as tables
/// of indices, get Weight layers that nothing reads.
void add_state_dict(Draft& draft, const Model& model, const Provenances& provenances);

}  // namespace trainer::onnx::importing
