#pragma once

// For whoever looks into a graph: the types and the settings of the operations that keep their
// descriptors to themselves. Each function takes a node of the operation that its comment names.

#include "graph/operations/arithmetic.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/reduction.h"
#include "graph/window.h"

namespace trainer {

// NOLINTBEGIN(bugprone-forward-declaration-namespace): kernels have the same names.
namespace ops {
struct AveragePool;
struct Broadcast;
struct Concatenate;
struct Constant;
struct Dropout;
struct GatherRows;
struct Iota;
struct MaxPool;
struct Noise;
struct Normalize;
struct Pad;
struct PairSteps;
struct Reshape;
struct Resize;
struct Reverse;
struct Slice;
struct Softmax;
struct Split;
struct StopGradient;
struct SumSteps;
struct Transpose;
}  // namespace ops
// NOLINTEND(bugprone-forward-declaration-namespace)

template <class Descriptor>
const Descriptor& descriptor(const Node& node) {
  const auto* found = node.operation.as<Descriptor>();
  ensure(found != nullptr, "a node holds the operation that it is taken for");
  return *found;
}

/// Nothing, unless the node is a constant or a fill.
std::optional<float> first_constant_of(const Node& node);

std::vector<float> constants_of(const Node& node);  ///< constant
float dropout_rate_of(const Node& node);            ///< dropout
Window pool_window_of(const Node& node);            ///< max_pool, average_pool
Shape slice_begin_of(const Node& node);             ///< slice
Shape pad_before_of(const Node& node);              ///< pad
std::size_t reversed_axis_of(const Node& node);     ///< reverse
Interpolation interpolation_of(const Node& node);   ///< resize
bool repeats_steps(const Node& node);               ///< pair_steps

}  // namespace trainer
