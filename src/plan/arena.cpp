#include "plan/arena.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>

#include "base/data_type.h"

namespace trainer {

Arena pack(const std::vector<Block>& blocks) {
  std::vector<std::size_t> largest_first(blocks.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{},
                           [&](std::size_t b) { return blocks[b].bytes; });

  Arena arena{std::vector<std::size_t>(blocks.size())};
  const auto offset_of = [&](std::size_t b) { return arena.offsets[b]; };
  std::vector<std::size_t> placed;  // By offset.
  for (const std::size_t b : largest_first) {
    const Block& block = blocks[b];
    if (block.bytes == 0) break;
    std::size_t free_from = 0;
    std::size_t tightest = SIZE_MAX;
    std::optional<std::size_t> in_gap;
    for (const std::size_t other : placed) {
      if (blocks[other].last < block.first || block.last < blocks[other].first) continue;
      const std::size_t gap = std::max(offset_of(other), free_from) - free_from;
      if (gap >= block.bytes && gap < tightest) {
        tightest = gap;
        in_gap = free_from;
      }
      free_from = std::max(free_from, offset_of(other) + aligned(blocks[other].bytes));
    }
    arena.offsets[b] = in_gap.value_or(free_from);
    arena.bytes = std::max(arena.bytes, offset_of(b) + aligned(block.bytes));
    placed.insert(std::ranges::upper_bound(placed, offset_of(b), {}, offset_of), b);
  }
  return arena;
}

}  // namespace trainer
