#pragma once

#include <cstdint>
#include <vector>

namespace trainer {

using Offsets = std::vector<std::int32_t>;

/// 0, step, 2 * step, ...
Offsets multiples(std::int64_t count, std::int64_t step);

/// The inner loop of the project's own convolutions and LSTM, on one thread, for operands that are
/// in its cache: c (rows, columns) = a (rows, depth) * b (depth, columns).
///
/// a's element (i, k) is a[a_rows[i] + a_depth[k]]. So a may be transposed, or be the overlapping
/// patches of an image, without a copy.
struct Product {
  std::int64_t rows = 0, columns = 0, depth = 0;
  const float* a = nullptr;
  const std::int32_t* a_rows = nullptr;
  const std::int32_t* a_depth = nullptr;
  const float* b = nullptr;
  std::int64_t b_stride = 0;
  float* c = nullptr;
  std::int64_t c_stride = 0;
  bool accumulates = false;

  /// The same product again, with the operands so much further on.
  struct Repeat {
    std::int64_t count = 1, a = 0, b = 0, c = 0;
  };
  Repeat outer, inner;

  /// The rows that it keeps in registers at once.
  static constexpr int kBlockRows = 6;
  /// The same for columns, on this processor.
  static int block_columns();

  void run() const;
};

}  // namespace trainer
