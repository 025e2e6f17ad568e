#pragma once

#include <cstdint>

#include "kernels/values.h"

namespace trainer::kernels {

/// Rows of a table, named by floats.
struct RowIndices {
  Values values;
  int table_rows;
  /// Whether each sample has a table of its own. An index is then clamped to that table.
  bool is_by_sample = false;
  Divisor per_sample;

  /// Negative where the table has no such row.
  TRAINER_INLINE int operator[](int position) const {
    const float index = values.get(position);
    if (is_by_sample) {
      const float row = index > 0 ? fminf(index, static_cast<float>(table_rows - 1)) : 0;
      return per_sample.divide(position) * table_rows + static_cast<int>(row);
    }
    return index >= 0 && index < static_cast<float>(table_rows) ? static_cast<int>(index) : -1;
  }
};

/// A row that the table lacks becomes NaN, which the finite check sees.
struct GatherRows {
  RowIndices indices;
  Values table, y;
  int width;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(y);
    arrays.any(table);
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const int row = indices[at.row];
    y.store(at.index, row < 0 ? splat<N>(NAN) : table.load<N>(row * width + at.column));
  }
};

/// The gradient of GatherRows: each row of the table becomes the sum of dy's rows that name it.
/// Each back end has its own way to add them in a fixed order, so this is no kernel.
struct ScatterRows {
  RowIndices indices;
  Values dy, table;
  int count;  ///< Of the indices.
  Extent table_extent;

  // A GPU's scratch.
  std::uint64_t* entries;  ///< (2, count)
  Values chunk_sums;       ///< (count / chunk_rows(count), the table's columns)

  /// A GPU first sums a much repeated index in chunks. At about the root of the count, no thread
  /// adds many rows or many chunks.
  static int chunk_rows(std::int64_t count) {
    std::int64_t rows = 16;
    while (4 * rows * rows < count) rows *= 2;
    return static_cast<int>(rows);
  }
};

}  // namespace trainer::kernels
