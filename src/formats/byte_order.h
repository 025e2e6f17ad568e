#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>

namespace trainer {

/// The fields of a binary header. One that lies past the end reads as zero, so no offset from a
/// file can reach outside it.
struct Fields {
  std::string_view bytes;
  std::endian order = std::endian::little;

  template <class Number>
  Number at(std::size_t offset) const {
    std::array<char, sizeof(Number)> stored{};
    if (offset > bytes.size() || bytes.size() - offset < stored.size()) return 0;
    std::memcpy(stored.data(), bytes.data() + offset, stored.size());
    if (order != std::endian::native) std::reverse(stored.begin(), stored.end());
    return std::bit_cast<Number>(stored);
  }
};

}  // namespace trainer
