#pragma once

#include <cstddef>
#include <cstdint>

#include "base/shape.h"

namespace trainer {

class Sample;

/// How a file stores one number.
struct NumberFormat {
  enum class Kind { unsigned_integer, signed_integer, floating };
  Kind kind = Kind::unsigned_integer;
  std::size_t bytes = 1;  ///< 1, 2, 4 or 8; a float has at least 2.
  bool big_endian = false;

  bool is_byte() const { return kind == Kind::unsigned_integer && bytes == 1; }
  /// Saturates, so that an absurd shape can be refused by its size.
  std::uint64_t bytes_of(const Shape& shape) const;

  void to_floats(const std::byte* stored, float* values, std::size_t count) const;
  void to_sample(const std::byte* stored, const Shape& shape, Sample& sample) const;
};

}  // namespace trainer
