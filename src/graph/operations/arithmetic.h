#pragma once

// Shorthands for element-wise arithmetic, and the tensors that come from nothing.

#include <vector>

#include "graph/operations/elementwise.h"

namespace trainer {

inline TensorId unary(Graph& graph, ScalarOp op, TensorId x) { return elementwise(graph, op, {x}); }
inline TensorId binary(Graph& graph, ScalarOp op, TensorId a, TensorOrNumber b) {
  return elementwise(graph, op, {a, b});
}
inline TensorId multiply(Graph& graph, TensorId a, TensorId b) {
  return binary(graph, ScalarOp::multiply, a, b);
}
inline TensorId clip(Graph& graph, TensorId x, float low, float high) {
  return elementwise(graph, ScalarOp::clip, {x, low, high});
}

/// a where the condition is not zero, and else b.
TensorId where(Graph& graph, TensorId condition, TensorId a, TensorId b);

/// A few numbers that are part of the program.
inline constexpr std::size_t kMaxConstants = 4096;
TensorId constant(Graph& graph, const Shape& shape, std::vector<float> values);
inline TensorId constant(Graph& graph, float value) { return fill(graph, {}, value); }

/// 0, 1, ... count - 1
TensorId iota(Graph& graph, std::int64_t count);

/// Adds a last axis. A label outside 0 .. classes - 1 gives a row of zeros.
TensorId one_hot(Graph& graph, TensorId labels, std::int64_t classes);

}  // namespace trainer
