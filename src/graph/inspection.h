#pragma once

// For whoever translates a graph: the settings of the operations that keep their descriptors to
// themselves. Each function takes a node of the operation that its comment names.

#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"
#include "graph/operations/resize.h"
#include "graph/window.h"

namespace trainer {

template <class Descriptor>
const Descriptor& descriptor(const Node& node) {
  const auto* found = node.operation.as<Descriptor>();
  ensure(found != nullptr, "a node holds the operation that it is taken for");
  return *found;
}

UnaryFunction unary_function_of(const Node& node);  ///< unary
Binary binary_kind_of(const Node& node);            ///< binary
std::vector<float> constants_of(const Node& node);  ///< constant
float fill_value_of(const Node& node);              ///< fill
float affine_scale_of(const Node& node);            ///< affine
float affine_offset_of(const Node& node);           ///< affine
float epsilon_of(const Node& node);                 ///< inverse_deviation
float dropout_rate_of(const Node& node);            ///< dropout
Window pool_window_of(const Node& node);            ///< max_pool, average_pool
Shape slice_begin_of(const Node& node);             ///< slice
Shape pad_before_of(const Node& node);              ///< pad
std::size_t reversed_axis_of(const Node& node);     ///< reverse
Reduction reduction_of(const Node& node);           ///< reduce
Axes reduced_axes_of(const Node& node);             ///< reduce
Interpolation interpolation_of(const Node& node);   ///< resize
bool repeats_steps(const Node& node);               ///< pair_steps

}  // namespace trainer
