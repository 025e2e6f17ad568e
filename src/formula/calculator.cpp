#include "formula/calculator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operations/elementwise.h"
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
  if (!x.is_batched) return true;
  if (other.shape.size() != x.shape.size()) {
    return !other.is_batched && other.shape.size() < x.shape.size();
  }
  return other.shape[0] == (other.is_batched ? x.shape[0] : 1);
}

}  // namespace

std::string describe_shape(const Value& value) {
  Names sizes;
  for (const std::int64_t size : value.shape) sizes.push_back(std::to_string(size));
  if (value.is_batched) sizes[0] = value.shape[0] == 1 ? "batch" : "batch * " + sizes[0];
  return "(" + join(sizes) + ")";
}

std::size_t axis_among(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw InputError(fmt::format("there is no axis {} among {}", axis, rank),
                     "Axis 0 is the batch, and -1 is the last.");
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Value Calculator::samples(TensorId tensor) const {
  return {cast(graph_, tensor, DataType::f32), with_batch(1, without_batch(graph_.shape(tensor))),
          true};
}

TensorId Calculator::tensor(const Value& value) const {
  return value.number ? constant(graph_, static_cast<float>(*value.number)) : value.tensor;
}

Shape Calculator::local_shape(const Value& value) const {
  Shape shape = value.shape;
  if (value.is_batched) shape[0] *= local_batch_.size;
  return shape;
}

void Calculator::check_size(const Value& value) const {
  constexpr std::size_t kMaxRank = 6;
  if (value.shape.size() > kMaxRank || element_count(value.shape) > kMaxElements ||
      element_count(local_shape(value)) > kMaxElements) {
    throw InputError(
        fmt::format("a tensor of shape {} is too large", describe_shape(value)),
        fmt::format("It may have {} axes and {} elements.", kMaxRank, with_commas(kMaxElements)));
  }
}

Value Calculator::unary(ScalarOp kind, const Value& x) const {
  return map(x, [&](TensorId in) { return trainer::unary(graph_, kind, in); });
}

Value Calculator::affine(const Value& x, double scale, double offset) const {
  if (x.number) return *x.number * scale + offset;
  if (scale == 1 && offset == 0) return x;
  return map(x, [&](TensorId in) {
    return trainer::affine(graph_, in, static_cast<float>(scale), static_cast<float>(offset));
  });
}

/// Where an operand is a number, a cheaper operation or none may do.
std::optional<Value> Calculator::simplified(ScalarOp kind, const Value& a, const Value& b) const {
  if (a.number && b.number) return folded(kind, *a.number, *b.number);
  if (!a.number && !b.number) return std::nullopt;
  const Value& x = a.number ? b : a;
  const double number = a.number ? *a.number : *b.number;
  if (kind == ScalarOp::add) return affine(x, 1, number);
  if (kind == ScalarOp::subtract) return a.number ? affine(x, -1, number) : affine(x, 1, -number);
  if (kind == ScalarOp::multiply) return affine(x, number);
  if (kind == ScalarOp::power && b.number == 2) return unary(ScalarOp::square, x);
  if (kind == ScalarOp::power && b.number == 0.5) return unary(ScalarOp::sqrt, x);
  return std::nullopt;
}

Value Calculator::binary(ScalarOp kind, const Value& a, const Value& b) const {
  if (const std::optional<Value> simple = simplified(kind, a, b)) return *simple;
  const std::optional<Shape> shape = broadcast_shape(a.shape, b.shape);
  if (!shape || !keeps_samples_apart(a, b) || !keeps_samples_apart(b, a)) {
    throw InputError(
        fmt::format("the shapes {} and {} do not fit", describe_shape(a), describe_shape(b)),
        "Axes are paired from the last, and the batch must meet the batch. Keep an axis with "
        "keepdims=True, or add one with x[..., None].");
  }
  Value result({}, *shape, a.is_batched || b.is_batched);
  check_size(result);
  const TensorId first = tensor(a);
  result.tensor = trainer::binary(graph_, kind, first, tensor(b));
  return result;
}

Value Calculator::where(const Value& condition, const Value& a, const Value& b) const {
  const Value from_a = binary(ScalarOp::keep, a, condition);
  return binary(ScalarOp::add, from_a,
                binary(ScalarOp::keep, b, binary(ScalarOp::equal, condition, 0)));
}

Value Calculator::reduce(Reduction kind, const Value& x, const Axes& axes) const {
  const bool over_batch = x.is_batched && std::ranges::count(axes, 0) > 0;
  if (over_batch && (kind != Reduction::sum || scope_ == Scope::each_sample)) {
    throw InputError(scope_ == Scope::each_sample
                         ? "a layer cannot reduce over the batch"
                         : "only sums and means can be taken over the batch",
                     "Name the axes, such as axis=-1. Axis 0 is the batch.");
  }
  Value result(trainer::reduce(graph_, kind, tensor(x), axes), x.shape,
               x.is_batched && !over_batch);
  for (const std::size_t axis : axes) result.shape[axis] = 1;
  if (over_batch) result.tensor = all_reduce(graph_, result.tensor, local_batch_);
  return result;
}

Value Calculator::mean(const Value& x, const Axes& axes) const {
  double count = 1;
  for (const std::size_t axis : axes) {
    count *= static_cast<double>(x.shape[axis] *
                                 (axis == 0 && x.is_batched ? local_batch_.global_size : 1));
  }
  return affine(reduce(Reduction::sum, x, axes), 1 / count);
}

Value Calculator::reshape(const Value& x, const Shape& shape) const {
  Value result({}, shape, x.is_batched);
  check_size(result);
  result.tensor = trainer::reshape(graph_, tensor(x), local_shape(result));
  return result;
}

void Calculator::keep_batch_axis(const Value& x, std::size_t axis, const std::string& verb) {
  if (!x.is_batched || axis != 0) return;
  throw InputError(fmt::format("a formula cannot {} the batch axis", verb),
                   "Axis 0 is the batch, which the ranks share. Leave it whole and first, as in "
                   "x[:, 0] or axis=1.");
}

}  // namespace trainer
