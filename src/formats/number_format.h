#pragma once

#include <cstddef>
#include <cstdint>

namespace trainer {

/// How a file stores one number.
struct NumberFormat {
  enum class Kind { unsigned_integer, signed_integer, floating };
  Kind kind = Kind::unsigned_integer;
  std::size_t bytes = 1;  ///< 1, 2, 4 or 8; a float has 4 or 8.
  bool big_endian = false;

  void to_floats(const std::byte* stored, float* values, std::size_t count) const;
};

}  // namespace trainer
