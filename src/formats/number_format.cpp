#include "formats/number_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/sample.h"

namespace trainer {
namespace {

/// IEEE 754's 16-bit float.
struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    // As a float's bits, it is too small by the difference of the two exponent biases.
    const float size = std::bit_cast<float>((bits & 0x7fffU) << 13U) * 0x1p112F;
    const float special = size == 0x1p16F ? INFINITY : NAN;
    return std::copysign(size < 0x1p16F ? size : special, bits > 0x7fffU ? -1.0F : 1.0F);
  }
};

template <class Number>
void convert(const std::byte* stored, float* values, std::size_t count, bool swapped) {
  for (std::size_t i = 0; i < count; ++i) {
    std::array<std::byte, sizeof(Number)> bytes{};
    std::memcpy(bytes.data(), stored + i * sizeof(Number), sizeof(Number));
    if (swapped) std::ranges::reverse(bytes);
    values[i] = static_cast<float>(std::bit_cast<Number>(bytes));
  }
}

template <class Of1, class Of2, class Of4, class Of8>
auto converter_for(std::size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? convert<Of1> : convert<Of2>;
  return bytes == 4 ? convert<Of4> : convert<Of8>;
}

}  // namespace

void NumberFormat::to_floats(const std::byte* stored, float* values, std::size_t count) const {
  auto* converter = converter_for<Half, Half, float, double>(bytes);
  if (kind == Kind::unsigned_integer) {
    converter = converter_for<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(bytes);
  } else if (kind == Kind::signed_integer) {
    converter = converter_for<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(bytes);
  }
  converter(stored, values, count, big_endian != (std::endian::native == std::endian::big));
}

void NumberFormat::to_sample(const std::byte* stored, const Shape& shape, Sample& sample) const {
  const std::size_t count = element_count(shape);
  if (is_byte()) {
    std::memcpy(sample.make_bytes(shape).data(), stored, count);
  } else {
    to_floats(stored, sample.make_floats(shape).data(), count);
  }
}

std::uint64_t NumberFormat::bytes_of(const Shape& shape) const {
  return element_count(with_batch(static_cast<std::int64_t>(bytes), shape));
}

}  // namespace trainer
