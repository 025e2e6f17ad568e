#pragma once

// ScatterRows without atomics on floats, whose sums would differ from run to run. The indices are
// sorted, and then each run of equal ones is added up in order.

#include <cstdint>
#include <utility>

#include "kernels/elementwise.h"
#include "kernels/gather.h"

namespace trainer::kernels {

/// A row of the table above a row of dy. So no two are equal, and a missing table row comes last.
using ScatterEntry = std::uint64_t;

TRAINER_INLINE int table_row_of(ScatterEntry entry) { return static_cast<int>(entry >> 32U); }
TRAINER_INLINE int dy_row_of(ScatterEntry entry) { return static_cast<int>(entry & 0xffffffffU); }

/// One pass of a merge sort. Each entry finds its place in the merged run by itself, with a binary
/// search in each of the sorted runs. One row an entry.
struct MergeEntries : RowKernel {
  RowIndices indices;
  const ScatterEntry* from;  ///< Null in the first pass.
  ScatterEntry* to;
  int count, run_length, merged_length;

  TRAINER_INLINE ScatterEntry entry(int i) const {
    return from ? from[i] : static_cast<ScatterEntry>(indices[i]) << 32U | static_cast<unsigned>(i);
  }

  TRAINER_INLINE void run(int row) const {
    const ScatterEntry own = entry(row);
    const int begin = row - row % merged_length;
    const int end = count - begin < merged_length ? count : begin + merged_length;
    int place = begin;
    for (int first = begin, length = 0; first < end; first += length) {
      length = end - first < run_length ? end - first : run_length;
      int below = 0;
      for (int span = length; span > 0; span /= 2) {
        below += entry(first + below + span / 2) < own ? span - span / 2 : 0;
      }
      place += below;
    }
    to[place] = own;
  }
};

/// In its first launch a row is a chunk of entries, which is summed if all name one table row. In
/// the second a row is an entry, and the first of each run sums the run.
struct SumEntries {
  const ScatterEntry* entries;
  Values dy, chunk_sums, table;
  int count, width, chunk;
  bool is_first_launch;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(dy);
    arrays.fixed(DataType::f32, chunk_sums);
    arrays.any(table);
  }

  /// Where the run of the entry `first` ends. Most runs are short, so the steps grow first.
  TRAINER_INLINE int end_of_run(int first) const {
    const auto reaches = [&](int last, int step) {
      return step < count - last &&
             table_row_of(entries[last + step]) == table_row_of(entries[first]);
    };
    int last = first;
    int step = 1;
    for (; reaches(last, step); step *= 2) last += step;
    for (step /= 2; step > 0; step /= 2) last += reaches(last, step) ? step : 0;
    return last + 1;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> sum_of_rows(int begin, int end, int column) const {
    auto sum = splat<N>(0);
    for (int i = begin; i < end; ++i) {
      sum = sum + dy.load<N>(dy_row_of(entries[i]) * width + column);
    }
    return sum;
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const int begin = is_first_launch ? at.row * chunk : at.row;
    const int row = table_row_of(entries[begin]);
    if (row < 0) return;
    if (is_first_launch) {
      if (table_row_of(entries[begin + chunk - 1]) != row) return;
      return chunk_sums.store(at.index, sum_of_rows<N>(begin, begin + chunk, at.column));
    }
    if (begin > 0 && table_row_of(entries[begin - 1]) == row) return;

    const int end = end_of_run(begin);
    const int to_boundary = (chunk - begin % chunk) % chunk;
    int next = end - begin < to_boundary ? end : begin + to_boundary;
    auto sum = sum_of_rows<N>(begin, next, at.column);
    const int chunks = (end - next) / chunk;
    for (int c = next / chunk, last = c + chunks; c < last; ++c) {
      sum = sum + chunk_sums.load<N>(c * width + at.column);
    }
    next += chunks * chunk;
    table.store(row * width + at.column, sum + sum_of_rows<N>(next, end, at.column));
  }
};

/// Calls map(extent, kernel) for each launch.
template <class Map>
void scatter_by_sorting(const ScatterRows& scatter, Map map) {
  const int count = scatter.count;
  const int width = scatter.table_extent.columns;
  map({1, scatter.table_extent.rows * width}, Fill{scatter.table, 0});
  if (count == 0) return;

  // A launch costs as much as many searches, so a pass merges many runs.
  MergeEntries merge{{}, scatter.indices, nullptr, scatter.entries, count, 1, 1};
  ScatterEntry* spare = scatter.entries + count;
  for (int ways = 64; !merge.from || merge.merged_length < count; ways = 8) {
    merge.run_length = merge.merged_length;
    merge.merged_length = count / ways < merge.run_length ? count : merge.run_length * ways;
    map({count, 1}, merge);
    merge.from = merge.to;
    std::swap(merge.to, spare);
  }

  const int chunk = ScatterRows::chunk_rows(count);
  SumEntries sum{merge.from, scatter.dy, scatter.chunk_sums, scatter.table, count, width,
                 chunk,      true};
  map({count / chunk, width}, sum);
  sum.is_first_launch = false;
  map({count, width}, sum);
}

}  // namespace trainer::kernels
