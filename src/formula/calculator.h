#pragma once

#include <optional>
#include <vector>

#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"
#include "graph/operations/step/collective.h"

namespace trainer {

/// What a formula computes with: an fp32 tensor, or a number that is known beforehand.
struct Value {
  Value(double known = 0) : number(known) {}  // NOLINT(google-explicit-constructor)
  Value(TensorId values, Shape of_one_sample, bool has_batch)
      : tensor(values), shape(std::move(of_one_sample)), is_batched(has_batch) {}

  TensorId tensor;
  std::optional<double> number;
  /// As it would be for a batch of one sample. So no check depends on a rank's local batch.
  Shape shape;
  /// The first axis runs over this rank's samples. Otherwise all ranks hold the same value.
  bool is_batched = false;
};

using Values = std::vector<Value>;

/// Such as "(batch, 28, 28)".
std::string describe_shape(const Value& value);

/// Adds arithmetic to a graph, and refuses whatever would make a result depend on the rank count.
class Calculator {
 public:
  enum class Scope { each_sample, whole_batch };

  Calculator(Graph& graph, const LocalBatch& local_batch, Scope scope)
      : graph_(graph), local_batch_(local_batch), scope_(scope) {}

  Graph& graph() const { return graph_; }
  const LocalBatch& local_batch() const { return local_batch_; }

  /// A tensor whose first axis is this rank's samples.
  Value samples(TensorId tensor) const;
  TensorId tensor(const Value& value) const;
  /// The tensor's shape on this rank.
  Shape local_shape(const Value& value) const;

  /// `function` gives a tensor in its argument's shape.
  template <class Function>
  Value map(const Value& x, Function function) const {
    return {function(tensor(x)), x.shape, x.is_batched};
  }
  Value unary(ScalarOp kind, const Value& x) const;
  Value affine(const Value& x, double scale, double offset = 0) const;
  Value binary(ScalarOp kind, const Value& a, const Value& b) const;
  Value where(const Value& condition, const Value& a, const Value& b) const;

  /// These keep the axes, with size 1.
  Value reduce(Reduction kind, const Value& x, const Axes& axes) const;
  Value mean(const Value& x, const Axes& axes) const;

  /// `shape` is for a batch of one sample.
  Value reshape(const Value& x, const Shape& shape) const;

  /// Refuses to `verb` the batch axis.
  static void keep_batch_axis(const Value& x, std::size_t axis, const std::string& verb);
  void check_size(const Value& value) const;

 private:
  std::optional<Value> simplified(ScalarOp kind, const Value& a, const Value& b) const;

  Graph& graph_;
  LocalBatch local_batch_;
  Scope scope_;
};

/// A NumPy axis, which may count from the end.
std::size_t axis_among(std::int64_t axis, std::size_t rank);

}  // namespace trainer
