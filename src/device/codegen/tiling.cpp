#include "device/codegen/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace trainer {
namespace {

constexpr std::int64_t kThreadsInWarp = 32;
constexpr std::int64_t kThreadsInBlock = 256;
/// With several loads under way in each, so many threads saturate the largest card's memory.
constexpr std::int64_t kBusyThreads = 1 << 17;

std::int64_t divide_up(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

std::int64_t power_of_two_from(std::int64_t least) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
}

class Tiler {
 public:
  Tiler(const FusedGroup& group, std::size_t access_bytes)
      : group_(group), positions_(element_count(group.domain)) {
    std::size_t narrowest = sizeof(float);
    for (const FusedGroup::Input& input : group.inputs) {
      if (is_whole(input.axes)) narrowest = std::min(narrowest, size_of(input.type));
    }
    for (const FusedGroup::Output& output : group.outputs) {
      if (is_whole(output.axes)) narrowest = std::min(narrowest, size_of(output.type));
    }
    if (positions_ > kThreadsInWarp) {
      tiling_.lanes =
          std::max<std::int64_t>(static_cast<std::int64_t>(access_bytes / narrowest), 1);
    }
  }

  Tiling map() {
    choose_walked_axis();
    const std::int64_t lines = divide_up(tiling_.slab, tiling_.line * tiling_.lanes);
    const std::int64_t wanted =
        std::clamp<std::int64_t>(std::min(positions_ / tiling_.lanes / kBusyThreads, lines), 1, 16);
    tiling_.unrolled = std::min(wanted, most_unrolled());
    tiling_.turns = wanted / tiling_.unrolled * tiling_.unrolled;
    tiling_.slab_threads = divide_up(lines, tiling_.turns) * tiling_.line;
    make_grid(tiling_.slabs * tiling_.slab_threads);
    return tiling_;
  }

  /// A row stays in its threads' registers from one reduction to the next.
  Tiling rows() {
    constexpr std::int64_t kMostValues = 40;
    const std::int64_t columns = group_.columns();
    const std::int64_t row_count = positions_ / columns;
    tiling_.kind = Tiling::Kind::rows;
    if (columns % tiling_.lanes != 0 && std::lcm(columns, tiling_.lanes) <= kMostValues) {
      tiling_.slab = positions_;
      tiling_.unrolled = tiling_.turns = tiling_.line = line_for(columns);
      make_grid(divide_up(positions_, tiling_.line * tiling_.lanes));
      return tiling_;
    }
    tiling_.lanes = std::gcd(columns, tiling_.lanes);
    tiling_.slabs = row_count;
    tiling_.slab = columns;
    tiling_.line = columns / tiling_.lanes;
    // Up to a warp, threads need no barrier. More serve long rows, or a few.
    std::int64_t threads = std::min(power_of_two_from(divide_up(tiling_.line, 2)), kThreadsInWarp);
    const auto wants_more = [&] {
      const std::int64_t turns = divide_up(tiling_.line, threads);
      return turns * tiling_.lanes > kMostValues || turns > 8 ||
             (turns > 2 && row_count * threads < kBusyThreads / 4);
    };
    while (threads < kThreadsInBlock && wants_more()) threads *= 2;
    tiling_.slab_threads = threads;
    tiling_.unrolled = tiling_.turns = divide_up(tiling_.line, threads);
    make_grid(row_count * threads);
    return tiling_;
  }

  Tiling columns() {
    constexpr std::int64_t kEnoughBlocks = 1024;
    constexpr std::int64_t kTileBytes = 128;
    const std::int64_t columns = group_.columns();
    tiling_.kind = Tiling::Kind::columns;
    tiling_.walked_axes = group_.reduced_axes();
    tiling_.slab = trailing_positions(group_, group_.reduced_axes() | group_.column_axis());
    tiling_.slabs = positions_ / tiling_.slab;
    // Each slab starts with a whole span, and a line of several rows is one team's.
    while ((tiling_.slabs > 1 && tiling_.slab % tiling_.lanes != 0) ||
           (columns % tiling_.lanes != 0 && line_for(columns) > kThreadsInBlock)) {
      tiling_.lanes /= 2;
    }
    tiling_.line = line_for(columns);

    // Narrow tiles leave the last block little to add up, but each row of one fills a cache line.
    const std::int64_t narrow = std::max<std::int64_t>(kTileBytes / 2 / tiling_.lanes, 8);
    const bool is_one_tile = columns % tiling_.lanes != 0 || tiling_.line < 2 * narrow;
    tiling_.width = is_one_tile ? tiling_.line : narrow;
    const std::int64_t lines = divide_up(tiling_.slab, tiling_.line * tiling_.lanes);
    tiling_.height = std::min(divide_up(lines, 4), kThreadsInBlock / tiling_.width);
    tiling_.splits = std::max<std::int64_t>(
        std::min(lines / (8 * tiling_.height), kEnoughBlocks / tiling_.tiles()), 1);
    if (tiling_.splits == 1) {
      tiling_.teams = std::min(kThreadsInBlock / (tiling_.width * tiling_.height), tiling_.tiles());
    }
    tiling_.turns = divide_up(lines, tiling_.splits * tiling_.height);
    tiling_.unrolled = std::min(tiling_.turns, most_unrolled());
    tiling_.block_threads = tiling_.teams * tiling_.width * tiling_.height;
    tiling_.blocks = divide_up(tiling_.tiles() * tiling_.splits, tiling_.teams);
    return tiling_;
  }

 private:
  bool is_whole(FusedGroup::AxisSet axes) const {
    return trailing_positions(group_, axes) == positions_;
  }

  std::int64_t line_for(std::int64_t columns) const {
    return columns / std::gcd(columns, tiling_.lanes);
  }

  /// So that a thread has 128 bytes of loads under way.
  std::int64_t most_unrolled() const {
    std::int64_t bytes = 1;
    for (const FusedGroup::Input& input : group_.inputs) {
      if (is_whole(input.axes)) {
        bytes += tiling_.lanes * static_cast<std::int64_t>(size_of(input.type));
      }
    }
    return std::clamp<std::int64_t>(129 / bytes, 1, 4);
  }

  /// The long axis along which the most inputs are repeated. With none, the positions are one list.
  void choose_walked_axis() {
    constexpr std::int64_t kLeastRows = 16;
    tiling_.walked_axes = group_.all_axes();
    tiling_.slab = positions_;
    std::int64_t most_repeated = 0;
    std::int64_t inner = group_.columns();
    for (std::size_t axis = group_.domain.size() - 1; axis-- > 0; inner *= group_.domain[axis]) {
      const std::int64_t slab = inner * group_.domain[axis];
      const std::int64_t repeated =
          std::ranges::count_if(group_.inputs, [&](const FusedGroup::Input& input) {
            return (input.axes >> axis & 1U) == 0 && !is_whole(~input.axes);
          });
      const bool is_aligned = slab == positions_ || slab % tiling_.lanes == 0;
      if (repeated <= most_repeated || group_.domain[axis] < kLeastRows || !is_aligned) continue;
      most_repeated = repeated;
      tiling_.walked_axes = 1U << axis;
      tiling_.slab = slab;
      tiling_.line = line_for(inner);
    }
    tiling_.slabs = positions_ / tiling_.slab;
  }

  void make_grid(std::int64_t threads) {
    tiling_.block_threads = std::clamp(power_of_two_from(threads), kThreadsInWarp, kThreadsInBlock);
    tiling_.blocks = divide_up(threads, tiling_.block_threads);
  }

  const FusedGroup& group_;
  std::int64_t positions_;
  Tiling tiling_;
};

}  // namespace

Tiling tile(const FusedGroup& group, std::size_t access_bytes) {
  Tiler tiler(group, access_bytes);
  if (std::ranges::count(group.steps, FusedGroup::Step::Kind::reduce_row, &FusedGroup::Step::kind) >
      0) {
    return tiler.rows();
  }
  const auto is_reduced = [](const FusedGroup::Output& output) {
    return output.reduction.has_value();
  };
  return std::ranges::any_of(group.outputs, is_reduced) ? tiler.columns() : tiler.map();
}

std::int64_t partial_count(const FusedGroup& group, const Tiling& tiling) {
  if (tiling.splits == 1) return 0;
  const std::int64_t tile_columns = tiling.width * group.columns() / tiling.line;
  return tiling.tiles() * divide_up(tiling.splits * tile_columns, tiling.lanes) * tiling.lanes;
}

std::int64_t trailing_positions(const FusedGroup& group, FusedGroup::AxisSet axes) {
  std::int64_t positions = 1;
  for (std::size_t axis = group.domain.size(); axis-- > 0;) {
    if ((axes >> axis & 1U) == 0 && group.domain[axis] > 1) break;
    positions *= group.domain[axis];
  }
  return positions;
}

}  // namespace trainer
