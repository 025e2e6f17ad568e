#include "device/cpu/fused/group_tiles.h"

#include <algorithm>
#include <numeric>

namespace trainer {

namespace {

/// About the size of a tile. A dozen of these fit the nearest cache, and each outweighs the start
/// of its loop.
constexpr std::int64_t kPositions = 512;
/// Memory streams better in whole rows than in bands of columns, so a row may make a larger tile.
constexpr std::int64_t kLongestWholeRow = 2048;

}  // namespace

GroupTiles::GroupTiles(const FusedGroup& group)
    : domain_(group.domain), all_axes_(group.all_axes()), cut_axis_(domain_.size() - 1) {
  const std::size_t last = domain_.size() - 1;
  const bool reduces_rows = std::ranges::count(group.steps, FusedGroup::Step::Kind::reduce_row,
                                               &FusedGroup::Step::kind) > 0;
  if (reduces_rows && last == 0) {
    height_ = static_cast<int>(domain_[0]);
  } else {
    // A tile has whole rows where those are reduced, and adds to one result of each column.
    const std::size_t spanned = reduces_rows ? 1 : group.reduced_axis_count;
    while (cut_axis_ > (spanned > 0 ? last - spanned : 0) &&
           (reduces_rows ||
            block_ * domain_[cut_axis_] <= (cut_axis_ == last ? kLongestWholeRow : kPositions))) {
      block_ *= static_cast<int>(domain_[cut_axis_--]);
    }
    // Equal tiles of whole grains, where the sizes allow.
    const std::int64_t size = domain_[cut_axis_];
    const std::int64_t most = std::max<std::int64_t>(kPositions / block_, 1);
    const std::int64_t unit = kGrain / std::gcd(block_, kGrain);
    const std::int64_t even = (size - 1) / ((size - 1) / most + 1) + 1;
    const std::int64_t whole = (even + unit - 1) / unit * unit;
    height_ = static_cast<int>(std::min(size, whole * block_ <= 2 * kPositions ? whole : even));
  }

  order_ = axes_between(0, cut_axis_ + 1);
  // Long rows are taken a band of columns at a time, so that a value for each column lasts.
  if (cut_axis_ == last && last > 0) {
    const std::size_t swept = std::max<std::size_t>(group.reduced_axis_count, 1);
    std::rotate(order_.end() - 1 - swept, order_.end() - 1, order_.end());
  }
  for (const std::size_t axis : order_) {
    if ((group.reduced_axes() >> axis & 1U) != 0) tiles_per_result_ *= count_of(axis);
  }
}

std::int64_t GroupTiles::tile_count() const {
  std::int64_t count = 1;
  for (const std::size_t axis : order_) count *= count_of(axis);
  return count;
}

Corner GroupTiles::corner_of(std::int64_t tile) const {
  Corner corner{};
  for (std::size_t place = order_.size(); place-- > 0;) {
    const std::size_t axis = order_[place];
    corner[axis] = tile % count_of(axis) * step_of(axis);
    tile /= count_of(axis);
  }
  return corner;
}

int GroupTiles::height_at(const Corner& corner) const {
  return static_cast<int>(std::min<std::int64_t>(height_, domain_[cut_axis_] - corner[cut_axis_]));
}

int GroupTiles::columns_at(const Corner& corner) const {
  return cut_axis_ + 1 == domain_.size() ? height_at(corner) : static_cast<int>(domain_.back());
}

}  // namespace trainer
