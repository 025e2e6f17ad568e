#include "formats/number_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace trainer {
namespace {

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
  auto* converter = bytes == 4 ? convert<float> : convert<double>;
  if (kind == Kind::unsigned_integer) {
    converter = converter_for<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(bytes);
  } else if (kind == Kind::signed_integer) {
    converter = converter_for<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(bytes);
  }
  converter(stored, values, count, big_endian != (std::endian::native == std::endian::big));
}

}  // namespace trainer
