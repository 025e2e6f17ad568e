#include "interop/onnx/import/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace trainer::onnx::importing {
namespace {

template <class Number>
void pick(const Number* from, const Offsets& offsets, std::size_t axis, std::vector<Number>& to) {
  if (axis == offsets.size()) return to.push_back(*from);
  for (const std::int64_t offset : offsets[axis]) pick(from + offset, offsets, axis + 1, to);
}

template <class Number>
void append_part(const std::vector<Number>& from, std::int64_t part, std::int64_t parts,
                 std::vector<Number>& to) {
  const std::int64_t length = std::ssize(from) / parts;
  to.insert(to.end(), from.begin() + part * length, from.begin() + (part + 1) * length);
}

[[noreturn]] void refuse_shapes(const Shape& a, const Shape& b) {
  throw InputError(
      fmt::format("meets the shapes {} and {}, which do not fit.", to_string(a), to_string(b)), "");
}

}  // namespace

double number_at(const Tensor& tensor, std::int64_t index) {
  return is_floating(tensor.type) ? tensor.floats.at(index)
                                  : static_cast<double>(tensor.integers.at(index));
}

Floats floats_of(const Tensor& tensor) {
  if (is_floating(tensor.type)) return tensor.floats;
  return {tensor.integers.begin(), tensor.integers.end()};
}

bool is_filled_with(const Tensor& tensor, double value) {
  for (std::int64_t i = 0, count = count_of(tensor); i < count; ++i) {
    if (number_at(tensor, i) != value) return false;
  }
  return true;
}

Tensor integer_list(Integers values) {
  const std::int64_t count = std::ssize(values);
  return {.type = Type::int64, .shape = {count}, .integers = std::move(values)};
}

Tensor filled(const Shape& shape, float value) {
  return {.shape = shape, .floats = Floats(element_count(shape), value)};
}

Tensor converted(const Tensor& tensor, Type type) {
  constexpr float kLargest = 9e18F;
  Tensor result{.type = type, .shape = tensor.shape};
  if (is_floating(type)) {
    result.floats = floats_of(tensor);
    return result;
  }
  result.integers = tensor.integers;
  for (const float value : tensor.floats) {
    const float whole = type == Type::boolean ? std::ceil(std::abs(value)) : value;
    result.integers.push_back(
        static_cast<std::int64_t>(std::fmin(std::fmax(whole, -kLargest), kLargest)));
  }
  if (type != Type::boolean) return result;
  for (std::int64_t& value : result.integers) value = value != 0 ? 1 : 0;
  return result;
}

Offsets offsets_of(const Shape& shape) {
  Offsets offsets(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    for (std::int64_t i = 0; i < shape[axis]; ++i) offsets[axis].push_back(i * stride);
  }
  return offsets;
}

Tensor picked(const Tensor& tensor, const Offsets& offsets) {
  Tensor result{.type = tensor.type};
  for (const Integers& steps : offsets) result.shape.push_back(std::ssize(steps));
  if (count_of(result) == 0) return result;
  if (is_floating(tensor.type)) {
    result.floats.reserve(count_of(result));
    pick(tensor.floats.data(), offsets, 0, result.floats);
  } else {
    pick(tensor.integers.data(), offsets, 0, result.integers);
  }
  return result;
}

Tensor picked_along(const Tensor& tensor, std::size_t axis, const Integers& indices) {
  Offsets offsets = offsets_of(tensor.shape);
  const Integers all = std::exchange(offsets.at(axis), {});
  for (const std::int64_t index : indices) {
    offsets[axis].push_back(all.at(index < 0 ? index + std::ssize(all) : index));
  }
  return picked(tensor, offsets);
}

Tensor transposed(const Tensor& tensor, const Axes& order) {
  const Offsets plain = offsets_of(tensor.shape);
  Offsets offsets;
  for (const std::size_t axis : order) offsets.push_back(plain.at(axis));
  return picked(tensor, offsets);
}

Tensor stretched(const Tensor& tensor, const Shape& shape) {
  if (common_shape(tensor.shape, shape) != shape) refuse_shapes(tensor.shape, shape);
  Offsets offsets = offsets_of(raised(tensor.shape, shape.size()));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offsets[axis].resize(shape[axis]);
  return picked(tensor, offsets);
}

Tensor joined(const std::vector<const Tensor*>& parts, std::size_t axis) {
  Tensor result{.type = parts.at(0)->type, .shape = parts[0]->shape};
  result.shape.at(axis) = 0;
  for (const Tensor* part : parts) {
    Shape others = part->shape;
    others.at(axis) = result.shape[axis];
    if (others != result.shape || is_floating(part->type) != is_floating(result.type)) {
      refuse_shapes(parts[0]->shape, part->shape);
    }
    result.shape[axis] += part->shape[axis];
  }
  const std::int64_t rows =
      count_of(result) == 0 ? 0
                            : element_count({result.shape.begin(), result.shape.begin() + axis});
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const Tensor* part : parts) {
      append_part(part->floats, row, rows, result.floats);
      append_part(part->integers, row, rows, result.integers);
    }
  }
  return result;
}

Shape raised(Shape shape, std::size_t rank) {
  if (rank > shape.size()) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const std::size_t axis : order) result.push_back(shape.at(axis));
  return result;
}

Shape common_shape(const Shape& a, const Shape& b) {
  Shape result = raised(a, b.size());
  const Shape other = raised(b, a.size());
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis]) refuse_shapes(a, b);
  }
  return result;
}

}  // namespace trainer::onnx::importing
