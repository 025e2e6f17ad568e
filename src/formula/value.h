#pragma once

// A tensor with operators, so that formulas read as formulas: those of a job, and those in C++.
// Arithmetic broadcasts, and a comparison gives 1 or 0.

#include <optional>
#include <string>
#include <vector>

#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"
#include "graph/operations/step/collective.h"

namespace trainer {

/// A first axis that runs over this rank's samples.
struct BatchAxis {
  LocalBatch local_batch;
  bool may_be_summed = false;         ///< By a loss or a metric, but not by a layer.
  bool is_shared = false;             ///< All samples are the same, and the tensor holds only one.
  DataType products = DataType::f32;  ///< What matrix products round their operands to.
};

/// A tensor of a graph, or a number that is known beforehand. One that knows its batch axis refuses
/// whatever would make a result depend on the rank count.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, TensorId id) : graph_(&graph), id_(id), shape_(graph.shape(id)) {}
  Value(Graph& graph, double number) : graph_(&graph), number_(number) {}
  /// In fp32.
  static Value samples(Graph& graph, TensorId id, const BatchAxis& batch);

  Graph& graph() const { return *graph_; }
  /// Null for a number, which `tensor` adds to the graph.
  TensorId id() const { return id_; }
  TensorId tensor() const;
  bool is_batched() const { return batch_.has_value(); }
  const std::optional<BatchAxis>& batch_axis() const { return batch_; }
  bool is_shared() const { return batch_ && batch_->is_shared; }
  /// If it is batched, as for a batch of one sample. So no check depends on a rank's local batch.
  const Shape& shape() const { return shape_; }

  /// Another tensor of the same graph.
  Value beside(TensorId other) const { return {*graph_, other}; }
  /// A tensor that has come of this one, and has its batch axis.
  Value with(TensorId other, const Shape& shape) const;
  Value with(TensorId other) const { return with(other, shape_); }
  /// function(graph, tensor, arguments...), which must keep the shape.
  template <class Function, class... Arguments>
  Value map(Function function, Arguments... arguments) const {
    return with(function(*graph_, tensor(), arguments...));
  }

  /// It adds no operation where none is needed.
  Value scaled(double scale, double offset = 0) const;
  Value reshaped(const Shape& to) const;

  // These keep the axes, with size 1.
  Value reduced(Reduction kind, const Axes& axes) const;
  Value mean(const Axes& axes) const;
  Value sum(std::size_t axis) const { return reduced(Reduction::sum, {axis}); }
  Value maximum(std::size_t axis) const { return reduced(Reduction::maximum, {axis}); }

  // For a result with this one's batch axis.
  Shape local_shape(Shape shape) const;
  void check_size(const Shape& shape) const;

  /// Refuses to `verb` the batch axis.
  void keep_batch_axis(std::size_t axis, const std::string& verb) const;

  // For lists, which are (batch, rows, columns) and do not know their batch axis.
  std::int64_t batch() const { return shape_[0]; }
  std::int64_t rows() const { return shape_[1]; }
  Value columns(std::int64_t first, std::int64_t count = 1) const;
  /// A column (batch, rows, 1) as a row (batch, 1, rows), and the reverse.
  Value turned() const { return reshaped({batch(), shape_[2], rows()}); }
  /// Its rows at the places that a column names.
  Value at(const Value& places) const;
  /// Of a column: the places of its largest values, as a column, and of all if it has fewer.
  Value largest(std::int64_t count) const;

  friend Value apply(ScalarOp kind, const Value& a, const Value& b);
  friend Value joined(const std::vector<Value>& parts, std::size_t axis);

 private:
  static std::optional<Value> simplified(ScalarOp kind, const Value& a, const Value& b);

  Graph* graph_ = nullptr;
  TensorId id_;
  std::optional<double> number_;
  Shape shape_;
  std::optional<BatchAxis> batch_;  ///< Without it, a formula's value is the same on all ranks.
};

using Values = std::vector<Value>;

/// Such as "(batch, 28, 28)".
std::string describe_shape(const Value& value);

/// The one whose batch axis a result of them all has.
const Value& leader_of(const Values& operands);

Value joined(const Values& parts, std::size_t axis);

Value apply(ScalarOp kind, const Value& a, const Value& b);
inline Value apply(ScalarOp kind, const Value& x) {
  return x.with(unary(x.graph(), kind, x.tensor()));
}
inline Value clip(const Value& x, float low, float high = INFINITY) {
  return x.with(clip(x.graph(), x.tensor(), low, high));
}

inline Value operator+(const Value& a, const Value& b) { return apply(ScalarOp::add, a, b); }
inline Value operator-(const Value& a, const Value& b) { return apply(ScalarOp::subtract, a, b); }
inline Value operator*(const Value& a, const Value& b) { return apply(ScalarOp::multiply, a, b); }
inline Value operator/(const Value& a, const Value& b) { return apply(ScalarOp::divide, a, b); }
inline Value operator+(const Value& a, float b) { return a.map(affine, 1.0F, b); }
inline Value operator*(const Value& a, float b) { return a.map(affine, b, 0.0F); }
Value operator<(const Value& a, float b);
Value operator>(const Value& a, float b);
Value operator>=(const Value& a, float b);

}  // namespace trainer
