#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

struct RowIndices {
  Values values;
  int table_rows;

  /// Negative where the table has no such row.
  TRAINER_INLINE int operator[](int position) const {
    const float index = values.get(position);
    return index >= 0 && index < static_cast<float>(table_rows) ? static_cast<int>(index) : -1;
  }
};

/// A row that the table lacks becomes NaN, which the step's guard sees.
struct GatherRows {
  RowIndices indices;
  Values table, y;
  int width;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const int row = indices[at.row];
    y.store(at.index, row < 0 ? splat<N>(NAN) : table.load<N>(row * width + at.column));
  }
};

/// Adds each row of dy to its row of the table. A launch's row walks all indices in order and
/// takes every kShares-th table row, so it needs no atomics and is repeatable.
struct ScatterRows {
  static constexpr int kShares = 16;
  RowIndices indices;
  Values dy, table;
  int count, width;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    for (int i = 0; i < count; ++i) {
      const int row = indices[i];
      if (row < 0 || row % kShares != at.row) continue;
      const int index = row * width + at.column;
      table.store(index, table.load<N>(index) + dy.load<N>(i * width + at.column));
    }
  }
};

}  // namespace trainer::kernels
