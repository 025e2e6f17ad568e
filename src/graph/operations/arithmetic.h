#pragma once

// Element-wise arithmetic, with NumPy's broadcasting.

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "kernels/binary.h"
#include "kernels/unary.h"

namespace trainer {

using kernels::Binary;
using kernels::Unary;
using kernels::UnaryFunction;

TensorId unary(Graph& graph, const UnaryFunction& function, TensorId x);
inline TensorId unary(Graph& graph, Unary kind, TensorId x) {
  return unary(graph, UnaryFunction{kind}, x);
}
inline TensorId clip(Graph& graph, TensorId x, float low, float high) {
  return unary(graph, {Unary::clip, low, high}, x);
}

/// Nothing, where the two cannot be broadcast.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

/// In the type of the first operand that has the result's shape, or else in fp32.
TensorId binary(Graph& graph, Binary kind, TensorId a, TensorId b);
TensorId binary(Graph& graph, Binary kind, TensorId a, float b);
inline TensorId multiply(Graph& graph, TensorId a, TensorId b) {
  return binary(graph, Binary::multiply, a, b);
}

/// a where the condition is not zero, and else b.
TensorId where(Graph& graph, TensorId condition, TensorId a, TensorId b);

/// A few numbers that are part of the program.
inline constexpr std::size_t kMaxConstants = 4096;
TensorId constant(Graph& graph, const Shape& shape, std::vector<float> values);
inline TensorId constant(Graph& graph, float value) { return constant(graph, {}, {value}); }

/// 0, 1, ... count - 1
TensorId iota(Graph& graph, std::int64_t count);

/// Adds a last axis. A label outside 0 .. classes - 1 gives a row of zeros.
TensorId one_hot(Graph& graph, TensorId labels, std::int64_t classes);

}  // namespace trainer
