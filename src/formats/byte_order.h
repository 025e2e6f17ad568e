#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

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

/// The memory of consecutive values, in this host's byte order.
template <class Values>
std::string_view raw_bytes(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof *values.data()};
}

template <class Value>
std::vector<Value> from_raw_bytes(std::string_view bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Value));
  return values;
}

}  // namespace trainer
