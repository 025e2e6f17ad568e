#pragma once

#include <cstdint>

#include "graph/fused_group.h"

namespace trainer {

/// How a GPU's threads share a fused group. It depends on the group alone, and so does the order of
/// each sum. kernels/cuda/fused.h explains the words.
struct Tiling {
  enum class Kind { map, rows, columns };  ///< By the group's reductions.

  Kind kind = Kind::map;
  std::int64_t lanes = 1;  ///< The positions in a span.
  std::int64_t slabs = 1;
  std::int64_t slab = 1;  ///< Its positions.
  /// The fewest spans that make whole rows. A thread's spans lie at one place in their lines.
  std::int64_t line = 1;
  /// The axes along which a thread moves. What does not vary along them is computed once.
  FusedGroup::AxisSet walked_axes = 0;
  std::int64_t turns = 1;     ///< The most spans that a thread has.
  std::int64_t unrolled = 1;  ///< It loads so many before it uses the first.

  /// Of a slab. Zero where a thread has a line of several rows to itself.
  std::int64_t slab_threads = 0;
  std::int64_t width = 1, height = 1, teams = 1, splits = 1;  ///< Of a ColumnTeam.

  std::int64_t blocks = 1;
  std::int64_t block_threads = 1;

  std::int64_t tiles() const { return slabs * ((line + width - 1) / width); }
};

/// Arrays must start on a multiple of `access_bytes`, or of a span's size if that is less.
Tiling tile(const FusedGroup& group, std::size_t access_bytes);

/// The floats of workspace that one reduction down the columns needs.
std::int64_t partial_count(const FusedGroup& group, const Tiling& tiling);

/// The positions in a row of the last axes, as far back as `axes` has all of them.
std::int64_t trailing_positions(const FusedGroup& group, FusedGroup::AxisSet axes);

}  // namespace trainer
