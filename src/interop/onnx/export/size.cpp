#include "interop/onnx/export/size.h"

#include <algorithm>
#include <functional>

namespace trainer::to_onnx {

Size Size::traced(Shape values) {
  Size size(values.at(0));
  if (std::ranges::count(values, values[0]) < std::ssize(values)) size.values_ = std::move(values);
  return size;
}

template <class Function>
Size Size::combined(const Size& a, const Size& b, Function function) {
  Shape values(std::max(a.values_.size(), b.values_.size()));
  for (std::size_t t = 0; t < values.size(); ++t) {
    values[t] = function(a.in_trace(t), b.in_trace(t));
  }
  return traced(std::move(values));
}

Size operator+(const Size& a, const Size& b) { return Size::combined(a, b, std::plus()); }
Size operator-(const Size& a, const Size& b) { return Size::combined(a, b, std::minus()); }
Size operator*(const Size& a, const Size& b) { return Size::combined(a, b, std::multiplies()); }
Size operator/(const Size& a, const Size& b) { return Size::combined(a, b, std::divides()); }
Size at_least(const Size& a, const Size& b) { return Size::combined(a, b, std::ranges::max); }

std::optional<Shape> fixed_shape(const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) {
    if (!size.is_fixed()) return std::nullopt;
    shape.push_back(size.value());
  }
  return shape;
}

}  // namespace trainer::to_onnx
