#pragma once

// A tensor with operators, so that the formulas of this folder read as formulas. Arithmetic
// broadcasts, and a comparison gives 1 or 0. Most values are lists: (batch, rows, columns).

#include <vector>

#include "graph/operations/arithmetic.h"

namespace trainer::mask_rcnn {

class Value {
 public:
  Value(Graph& graph, TensorId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  TensorId id() const { return id_; }
  const Shape& shape() const { return graph_->shape(id_); }
  std::int64_t batch() const { return shape()[0]; }
  std::int64_t rows() const { return shape()[1]; }

  /// Another tensor of the same graph.
  Value beside(TensorId other) const { return {*graph_, other}; }
  Value reshaped(const Shape& to) const;
  Value without_gradient() const;

  Value columns(std::int64_t first, std::int64_t count = 1) const;
  Value first_rows(std::int64_t count) const;
  /// A column (batch, rows, 1) as a row (batch, 1, rows), and the reverse.
  Value turned() const { return reshaped({batch(), shape()[2], rows()}); }
  /// Its rows at the places that a column names.
  Value at(const Value& places) const;
  /// Of a column: the places of its largest values, as a column, and of all if it has fewer.
  Value largest(std::int64_t count) const;

  Value sum(std::size_t axis) const;
  Value maximum(std::size_t axis) const;
  /// The sum of all elements, as a scalar.
  Value total() const;

 private:
  Graph* graph_;
  TensorId id_;
};

Value joined(const std::vector<Value>& parts, std::size_t axis);

Value apply(ScalarOp kind, const Value& x);
Value apply(ScalarOp kind, const Value& a, const Value& b);
Value clip(const Value& x, float low, float high = INFINITY);

inline Value operator+(const Value& a, const Value& b) { return apply(ScalarOp::add, a, b); }
inline Value operator-(const Value& a, const Value& b) { return apply(ScalarOp::subtract, a, b); }
inline Value operator*(const Value& a, const Value& b) { return apply(ScalarOp::multiply, a, b); }
inline Value operator/(const Value& a, const Value& b) { return apply(ScalarOp::divide, a, b); }
Value operator+(const Value& a, float b);
Value operator*(const Value& a, float b);
Value operator<(const Value& a, float b);
Value operator>(const Value& a, float b);
Value operator>=(const Value& a, float b);

/// Below every score, so that a row that does not count sorts last.
inline constexpr float kLowest = -1e30F;
/// x where the flag is 1, and kLowest where it is 0.
Value lowest_unless(const Value& flag, const Value& x);

}  // namespace trainer::mask_rcnn
