#pragma once

#include "graph/graph.h"

namespace trainer::to_onnx {

/// At large sizes, a layer convolves each part of a concatenation with a slice of its kernel. This
/// undoes that, in a graph that has not been pruned.
Graph with_whole_convolutions(const Graph& graph);

}  // namespace trainer::to_onnx
