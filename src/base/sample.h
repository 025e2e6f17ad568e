#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/data_type.h"
#include "base/shape.h"

namespace trainer {

/// One sample of one array, row-major with its channels last. Unsigned bytes stay bytes, and all
/// other numbers become floats of the same value. Its memory is reused from sample to sample.
class Sample {
 public:
  /// These give it a new shape and type, and return the values for the caller to fill.
  std::span<std::uint8_t> make_bytes(const Shape& shape) { return make<std::uint8_t>(shape); }
  std::span<float> make_floats(const Shape& shape) { return make<float>(shape); }
  template <class Value>
  std::span<Value> make(const Shape& shape) {
    shape_ = shape;
    missing.reset();
    type_ = sizeof(Value) == 1 ? DataType::u8 : DataType::f32;
    size_ = static_cast<std::size_t>(element_count(shape));
    if (storage_.size() < size_ * sizeof(Value)) storage_.resize(size_ * sizeof(Value));
    return values<Value>();
  }
  /// To a shape with as many values.
  void reshape(const Shape& shape) { shape_ = shape; }

  const Shape& shape() const { return shape_; }
  DataType type() const { return type_; }
  bool holds_bytes() const { return type_ == DataType::u8; }
  std::size_t size() const { return size_; }
  std::span<const std::byte> memory() const { return {storage_.data(), size_ * size_of(type_)}; }

  template <class Value>
  std::span<Value> values() {
    return {reinterpret_cast<Value*>(storage_.data()), size_};
  }
  template <class Value>
  std::span<const Value> values() const {
    return {reinterpret_cast<const Value*>(storage_.data()), size_};
  }
  /// Calls `use` with the values, as a span of their own type.
  template <class Use>
  auto visit(const Use& use) const {
    return holds_bytes() ? use(values<std::uint8_t>()) : use(values<float>());
  }
  void to_floats(float* floats) const;

  /// The value that its file declares to mean "no data", which may be NaN. `make` clears it.
  std::optional<float> missing;

 private:
  Shape shape_;
  DataType type_ = DataType::f32;
  std::size_t size_ = 0;
  std::vector<std::byte> storage_;
};

}  // namespace trainer
