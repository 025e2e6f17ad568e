#pragma once

// Copies from tensors into the 32-bit words that a Product multiplies.

#include <cstdint>

#include "kernels/values.h"

namespace trainer {

/// So many elements further on. Null stays null.
inline kernels::Values advanced(kernels::Values tensor, std::int64_t elements) {
  if (!tensor) return tensor;
  const std::int64_t bytes = elements * (tensor.type == DataType::f32 ? 4 : 2);
  return {static_cast<std::byte*>(tensor.data) + bytes, tensor.type};
}

/// A matrix in a tensor of fp32 or bf16, whose elements each become a float. With pairs, a word
/// takes an element of `first` and one of `second`, as bf16. Either is zeros where it is null.
struct Rows {
  kernels::Values first;
  std::int64_t stride = 0;
  bool makes_pairs = false;
  kernels::Values second{};

  Rows from(std::int64_t row, std::int64_t column) const {
    const std::int64_t skipped = row * stride + column;
    return {advanced(first, skipped), stride, makes_pairs, advanced(second, skipped)};
  }
};

/// The same copy again, from and to so much further on.
struct CopyRepeat {
  std::int64_t count = 1, from = 0, to = 0;
};

/// The result's rows lie `stride` apart.
void copy_rows(const Rows& from, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t stride, CopyRepeat repeat = {});

/// (rows, columns) to (columns, rows). Here a pair is two adjacent elements of `first`, and counts
/// as one column.
void transpose(const Rows& from, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t stride);

/// The right side of a Product, laid out so that it is read in one stream.
struct Panels {
  Panels(std::int64_t depth, std::int64_t all_columns);

  /// Enough words for so many columns, or fewer.
  static std::int64_t size_for(std::int64_t depth, std::int64_t columns);

  /// Both fill so many rows, of which `to` is the first in the first panel.
  void pack(const Rows& from, std::int64_t rows, float* to) const;
  void pack_transposed(const Rows& from, std::int64_t rows, float* to) const;

  std::int64_t columns, width, stride;
};

}  // namespace trainer
