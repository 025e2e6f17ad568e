#pragma once

#include <cstdint>
#include <vector>

#include "device/cpu/output.h"

namespace trainer {

using Offsets = std::vector<std::int32_t>;

/// 0, step, 2 * step, ...
Offsets multiples(std::int64_t count, std::int64_t step);

/// The inner loop of the project's own routines, on one thread, for operands that are in its cache:
/// c (rows, columns) = a (rows, depth) * b (depth, columns).
///
/// a's element (i, k) is a[a_rows[i] + a_depth[k]]. So a may be transposed, or be the overlapping
/// patches of an image, without a copy. Rows are read in whole vectors, so up to 15 words past the
/// last column must be readable.
struct Product {
  /// What the 32-bit words of a and b hold.
  enum class Terms {
    floats,
    pairs,      ///< Two bf16 of the depth. It needs InstructionSet::avx512_bf16.
    depthwise,  ///< Floats, and each column j has an a of its own, j words further on.
  };

  Terms terms = Terms::floats;
  std::int64_t rows = 0, columns = 0, depth = 0;
  const float* a = nullptr;
  const std::int32_t* a_rows = nullptr;
  const std::int32_t* a_depth = nullptr;
  const float* b = nullptr;
  std::int64_t b_stride = 0;
  /// Where b is packed, the distance between its panels, each of `panel_width(columns)`.
  std::int64_t b_panel_stride = 0;
  float* c = nullptr;
  std::int64_t c_stride = 0;
  bool accumulates = false;

  /// With an output, c is only read, and (i, j) goes to the index first + rows[i] + j.
  struct Destination {
    const Output* output = nullptr;
    std::int64_t first = 0, first_channel = 0;
    const std::int32_t* rows = nullptr;
  };
  Destination destination{};

  /// The same product again, with the operands so much further on.
  struct Repeat {
    std::int64_t count = 1, a = 0, b = 0, c = 0, channel = 0;
  };
  Repeat repeat{};

  /// Multiples of so many rows fill the registers, whatever the number of columns.
  static constexpr int kRowGrain = 24;
  /// The most columns that it keeps in registers at once, on this processor.
  static std::int64_t widest_panel();
  /// How many it takes at a time of so many: whole vectors, spread evenly, unless they are few.
  static std::int64_t panel_width(std::int64_t columns);

  void run() const;
};

}  // namespace trainer
