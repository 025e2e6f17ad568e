#pragma once

// Cuts a fused group's domain into tiles that stay in the nearest cache.
//
// A tile is a stretch of one axis, with all of the later ones. So it is contiguous in a dense
// array. A sweep is a series of tiles along one axis. Whatever does not vary along that is computed
// once for the sweep, or less often.

#include <vector>

#include "graph/fused_group.h"

namespace trainer {

/// Where a sweep lies: an index for each axis of the domain.
using Corner = std::array<std::int64_t, FusedGroup::kMaxAxes>;

class GroupTiles {
 public:
  using AxisSet = FusedGroup::AxisSet;
  /// Loops over a tile take this many values at a time, so its buffers are padded to that.
  static constexpr int kGrain = 16;

  explicit GroupTiles(const FusedGroup& group);

  /// The axis that tiles cut, and the positions for each of its indices.
  std::size_t cut_axis() const { return cut_axis_; }
  int block() const { return block_; }
  /// The most indices of the cut axis that a tile has.
  int height() const { return height_; }
  AxisSet block_axes() const { return all_axes_ & ~((2U << cut_axis_) - 1); }
  AxisSet tile_axes() const { return block_axes() | 1U << cut_axis_; }

  std::size_t sweep_axis() const { return order_.back(); }
  /// How far one tile of a sweep lies from the next, along its axis.
  std::int64_t sweep_step() const { return step_of(sweep_axis()); }
  std::int64_t tiles_per_sweep() const { return count_of(sweep_axis()); }
  std::int64_t tile_count() const;
  /// So many tiles in a row add to the same results of a reduction down the columns.
  std::int64_t tiles_per_result() const { return tiles_per_result_; }

  Corner corner_of(std::int64_t tile) const;
  /// The indices of the cut axis that the tile at this corner has.
  int height_at(const Corner& corner) const;
  int columns_at(const Corner& corner) const;
  int most_columns() const { return columns_at({}); }

 private:
  std::int64_t step_of(std::size_t axis) const { return axis == cut_axis_ ? height_ : 1; }
  std::int64_t count_of(std::size_t axis) const { return (domain_[axis] - 1) / step_of(axis) + 1; }

  Shape domain_;
  AxisSet all_axes_;
  std::size_t cut_axis_;
  int block_ = 1;
  int height_ = 1;
  Axes order_;  ///< The axes that tiles are counted along, the slowest first.
  std::int64_t tiles_per_result_ = 1;
};

}  // namespace trainer
