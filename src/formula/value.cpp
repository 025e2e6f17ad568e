#include "formula/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/selection.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

std::optional<double> folded(ScalarOp kind, double a, double b) {
  switch (kind) {
    case ScalarOp::add: return a + b;
    case ScalarOp::subtract: return a - b;
    case ScalarOp::multiply: return a * b;
    case ScalarOp::divide: return a / b;
    case ScalarOp::power: return std::pow(a, b);
    default: return std::nullopt;
  }
}

/// Whether broadcasting leaves the batch axis of `x` first, and pairs it with no other axis.
bool keeps_samples_apart(const Value& x, const Value& other) {
  if (!x.is_batched()) return true;
  if (other.shape().size() != x.shape().size()) {
    return !other.is_batched() && other.shape().size() < x.shape().size();
  }
  return other.shape()[0] == (other.is_batched() ? x.shape()[0] : 1);
}

Value compare(ScalarOp kind, const Value& a, float b) {
  return a.with(binary(a.graph(), kind, a.tensor(), b));
}

}  // namespace

std::string describe_shape(const Value& value) {
  Names sizes;
  for (const std::int64_t size : value.shape()) sizes.push_back(std::to_string(size));
  if (value.is_batched()) sizes[0] = value.shape()[0] == 1 ? "batch" : "batch * " + sizes[0];
  return "(" + join(sizes) + ")";
}

Value Value::samples(Graph& graph, TensorId id, const BatchAxis& batch) {
  Value result(graph, cast(graph, id, DataType::f32));
  result.shape_[0] = 1;
  result.batch_ = batch;
  return result;
}

TensorId Value::tensor() const {
  return number_ ? constant(*graph_, static_cast<float>(*number_)) : id_;
}

Value Value::with(TensorId other, const Shape& shape) const {
  Value result = *this;
  result.id_ = other;
  result.number_.reset();
  result.shape_ = shape;
  return result;
}

Shape Value::local_shape(Shape shape) const {
  if (batch_ && !batch_->is_shared) shape[0] *= batch_->local_batch.size;
  return shape;
}

/// Where the shape is the tensor's own, the graph checks the number of elements.
void Value::check_size(const Shape& shape) const {
  constexpr std::size_t kMaxRank = 7;
  const std::int64_t count = std::max(element_count(shape), element_count(local_shape(shape)));
  if (shape.size() > kMaxRank || (batch_ && count > kMaxElements)) {
    throw InputError(
        fmt::format("a tensor of shape {} is too large", describe_shape(with({}, shape))),
        fmt::format("It may have {} axes and {} elements.", kMaxRank, with_commas(kMaxElements)));
  }
}

Value Value::scaled(double scale, double offset) const {
  if (number_) return {*graph_, *number_ * scale + offset};
  if (scale == 1 && offset == 0) return *this;
  return map(affine, static_cast<float>(scale), static_cast<float>(offset));
}

Value Value::reshaped(const Shape& to) const {
  check_size(to);
  return with(reshape(*graph_, tensor(), local_shape(to)), to);
}

/// Where an operand is a number, a cheaper operation or none may do.
std::optional<Value> Value::simplified(ScalarOp kind, const Value& a, const Value& b) {
  if (a.number_ && b.number_) {
    const std::optional<double> result = folded(kind, *a.number_, *b.number_);
    return result ? std::optional(Value(a.graph(), *result)) : std::nullopt;
  }
  const std::optional<double> number = a.number_ ? a.number_ : b.number_;
  if (!number) return std::nullopt;
  const Value& x = a.number_ ? b : a;
  if (kind == ScalarOp::add) return x.scaled(1, *number);
  if (kind == ScalarOp::subtract) return a.number_ ? x.scaled(-1, *number) : x.scaled(1, -*number);
  if (kind == ScalarOp::multiply) return x.scaled(*number);
  if (kind == ScalarOp::power && b.number_ == 2) return apply(ScalarOp::square, x);
  if (kind == ScalarOp::power && b.number_ == 0.5) return apply(ScalarOp::sqrt, x);
  return std::nullopt;
}

Value apply(ScalarOp kind, const Value& a, const Value& b) {
  if (const std::optional<Value> simple = Value::simplified(kind, a, b)) return *simple;
  const std::optional<Shape> shape = broadcast_shape(a.shape(), b.shape());
  if (!shape || !keeps_samples_apart(a, b) || !keeps_samples_apart(b, a)) {
    throw InputError(
        fmt::format("the shapes {} and {} do not fit", describe_shape(a), describe_shape(b)),
        "Axes are paired from the last, and the batch must meet the batch. Keep an axis with "
        "keepdims=True, or add one with x[..., None].");
  }
  const Value leader = leader_of({a, b});
  leader.check_size(*shape);
  const TensorId first = a.tensor();
  return leader.with(binary(a.graph(), kind, first, b.tensor()), *shape);
}

Value Value::reduced(Reduction kind, const Axes& axes) const {
  const std::optional<BatchAxis> summed = std::ranges::count(axes, 0) > 0 ? batch_ : std::nullopt;
  if (summed && (kind != Reduction::sum || !summed->may_be_summed)) {
    throw InputError(summed->may_be_summed ? "only sums and means can be taken over the batch"
                                           : "a layer cannot reduce over the batch",
                     "Name the axes, such as axis=-1. Axis 0 is the batch.");
  }
  const TensorId y = reduce(*graph_, kind, tensor(), axes);
  Value result = summed ? beside(all_reduce(*graph_, y, summed->local_batch)) : with(y);
  for (const std::size_t axis : axes) result.shape_[axis] = 1;
  return result;
}

Value Value::mean(const Axes& axes) const {
  double count = 1;
  for (const std::size_t axis : axes) {
    const std::int64_t samples = axis == 0 && batch_ ? batch_->local_batch.global_size : 1;
    count *= static_cast<double>(shape_[axis] * samples);
  }
  return reduced(Reduction::sum, axes).scaled(1 / count);
}

void Value::keep_batch_axis(std::size_t axis, const std::string& verb) const {
  if (!batch_ || axis != 0) return;
  throw InputError(fmt::format("a formula cannot {} the batch axis", verb),
                   "Axis 0 is the batch, which the ranks share. Leave it whole and first, as in "
                   "x[:, 0] or axis=1.");
}

const Value& leader_of(const Values& operands) {
  return *std::ranges::max_element(operands, {}, [](const Value& x) {
    return std::pair(x.is_batched(), x.is_batched() && !x.is_shared());
  });
}

Value joined(const Values& parts, std::size_t axis) {
  const Value& first = parts[0];
  const Value& leader = leader_of(parts);
  first.keep_batch_axis(axis, "join along");
  Shape shape = first.shape();
  shape[axis] = 0;
  TensorIds tensors;
  for (const Value& part : parts) {
    Shape others = part.shape();
    if (axis < others.size()) others[axis] = shape[axis];
    if (others != shape || part.is_batched() != first.is_batched()) {
      throw InputError(fmt::format("the shapes {} and {} cannot be joined", describe_shape(first),
                                   describe_shape(part)),
                       "They must agree on every other axis.");
    }
    shape[axis] += part.shape()[axis];
    tensors.push_back(broadcast(first.graph(), part.id(), leader.local_shape(part.shape())));
  }
  leader.check_size(shape);
  return leader.with(concatenate(first.graph(), tensors, axis), shape);
}

Value Value::columns(std::int64_t first, std::int64_t count) const {
  return beside(slice(*graph_, id_, shape_.size() - 1, first, count));
}

Value Value::at(const Value& places) const {
  return beside(take_rows(*graph_, id_, places.reshaped({batch(), places.rows()}).id()));
}

Value Value::largest(std::int64_t count) const {
  count = std::min(count, rows());
  return beside(top_k(*graph_, reshaped({batch(), rows()}).id(), count))
      .reshaped({batch(), count, 1});
}

Value operator<(const Value& a, float b) { return compare(ScalarOp::less, a, b); }
Value operator>(const Value& a, float b) { return compare(ScalarOp::greater, a, b); }
Value operator>=(const Value& a, float b) { return compare(ScalarOp::greater_equal, a, b); }

}  // namespace trainer
