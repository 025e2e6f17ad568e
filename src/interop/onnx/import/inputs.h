#pragma once

#include "formats/onnx.h"
#include "interop/onnx/import/model.h"

namespace trainer::onnx::importing {

/// One of the model's inputs, and what the nodes that read it show of its axes.
struct InputPort {
  Port port;  ///< Its shape is known.
  std::string layer;
  std::size_t batch_axis = 0;
  bool channels_first = false;
};

/// Without the initializers, which older files list as inputs too. With `steps_first`, sequences
/// have the batch on their second axis.
std::vector<InputPort> inputs_of(const Graph& graph, const InputShapes& given,
                                 bool steps_first = false);

}  // namespace trainer::onnx::importing
