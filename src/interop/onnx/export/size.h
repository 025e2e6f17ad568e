#pragma once

#include <optional>

#include "base/shape.h"

namespace trainer::to_onnx {

/// A number that may follow the batch or another free size. It is known by its value in each trace.
class Size {
 public:
  Size(std::int64_t fixed) : values_{fixed} {}  // NOLINT(google-explicit-constructor)
  static Size traced(Shape values);

  bool is_fixed() const { return values_.size() == 1; }
  /// In the first trace.
  std::int64_t value() const { return values_[0]; }
  std::int64_t in_trace(std::size_t trace) const { return values_[is_fixed() ? 0 : trace]; }

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);
  friend Size at_least(const Size& a, const Size& b);
  bool operator==(const Size&) const = default;

 private:
  template <class Function>
  static Size combined(const Size& a, const Size& b, Function function);

  Shape values_;
};

using Sizes = std::vector<Size>;

/// Nothing, if one of them is free.
std::optional<Shape> fixed_shape(const Sizes& sizes);

}  // namespace trainer::to_onnx
