#include "plan/arena.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>

#include "base/data_type.h"

namespace trainer {
namespace {

struct Span {
  std::size_t begin, end;
};

/// In order, and with a gap between any two.
using Spans = std::vector<Span>;

/// Counts the smaller half of the gaps as taken. In so long a list, nearly all of them are: by
/// blocks in the lists of other periods.
void close_small_gaps(Spans& spans) {
  std::vector<std::size_t> gaps(spans.size() - 1);
  for (std::size_t i = 0; i < gaps.size(); ++i) gaps[i] = spans[i + 1].begin - spans[i].end;
  const auto median = gaps.begin() + std::ssize(gaps) / 2;
  std::ranges::nth_element(gaps, median);
  Spans joined{spans[0]};
  for (std::size_t i = 1; i < spans.size(); ++i) {
    if (spans[i].begin - joined.back().end > *median) joined.push_back(spans[i]);
    joined.back().end = spans[i].end;
  }
  spans = std::move(joined);
}

void include(Spans& spans, Span span) {
  const auto first = std::ranges::lower_bound(spans, span.begin, {}, &Span::end);
  const auto last = std::ranges::upper_bound(spans, span.end, {}, &Span::begin);
  if (first != last) {
    span = {std::min(span.begin, first->begin), std::max(span.end, std::prev(last)->end)};
  }
  spans.insert(spans.erase(first, last), span);
  // Only an unrolled recurrence comes near this, and its time would grow with the square.
  constexpr std::size_t kMostSpans = 128;
  if (spans.size() > kMostSpans) close_small_gaps(spans);
}

/// Which memory is taken when: a segment tree over time. Neighbours in memory merge, so a step of
/// 100,000 nodes, such as an unrolled recurrence, costs far less than a look at every pair.
class Occupancy {
 public:
  explicit Occupancy(std::size_t times) : times_(std::bit_ceil(times)), periods_(2 * times_) {}

  void take(const Block& block, Span span) {
    visit(block, 1, 0, times_, [&](Period& period, bool is_covered) {
      include(period.at_some_time, span);
      if (is_covered) include(period.throughout, span);
    });
  }

  /// By their start. They may overlap.
  std::vector<Span> taken_during(const Block& block) {
    std::vector<Span> all;
    visit(block, 1, 0, times_, [&](const Period& period, bool is_covered) {
      const Spans& spans = is_covered ? period.at_some_time : period.throughout;
      const auto middle = all.insert(all.end(), spans.begin(), spans.end());
      std::ranges::inplace_merge(all, middle, {}, &Span::begin);
    });
    return all;
  }

 private:
  struct Period {
    Spans throughout, at_some_time;
  };

  /// Every period that the block's life meets, but none inside one that it covers.
  template <class Visitor>
  void visit(const Block& block, std::size_t index, std::size_t begin, std::size_t end,
             const Visitor& visitor) {
    if (block.last < begin || end <= block.first) return;
    const bool is_covered = block.first <= begin && end <= block.last + 1;
    visitor(periods_[index], is_covered);
    if (is_covered) return;
    visit(block, 2 * index, begin, std::midpoint(begin, end), visitor);
    visit(block, 2 * index + 1, std::midpoint(begin, end), end, visitor);
  }

  std::size_t times_;
  std::vector<Period> periods_;
};

std::size_t tightest_place(const std::vector<Span>& taken, std::size_t bytes) {
  std::size_t free_from = 0;
  std::size_t tightest = SIZE_MAX;
  std::optional<std::size_t> in_gap;
  for (const Span span : taken) {
    const std::size_t gap = std::max(span.begin, free_from) - free_from;
    if (gap >= bytes && gap < tightest) {
      tightest = gap;
      in_gap = free_from;
    }
    free_from = std::max(free_from, span.end);
  }
  return in_gap.value_or(free_from);
}

}  // namespace

Arena pack(const std::vector<Block>& blocks) {
  std::vector<std::size_t> largest_first(blocks.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{},
                           [&](std::size_t b) { return blocks[b].bytes; });

  Arena arena{std::vector<std::size_t>(blocks.size())};
  Occupancy occupancy(blocks.empty() ? 1 : std::ranges::max(blocks, {}, &Block::last).last + 1);
  for (const std::size_t b : largest_first) {
    const Block& block = blocks[b];
    if (block.bytes == 0) break;
    const std::size_t offset = tightest_place(occupancy.taken_during(block), block.bytes);
    occupancy.take(block, {offset, offset + aligned(block.bytes)});
    arena.offsets[b] = offset;
    arena.bytes = std::max(arena.bytes, offset + aligned(block.bytes));
  }
  return arena;
}

std::size_t most_live_bytes(const std::vector<Block>& blocks) {
  std::vector<std::size_t> changes;
  for (const Block& block : blocks) {
    changes.resize(std::max(changes.size(), block.last + 2));
    changes[block.first] += aligned(block.bytes);
    changes[block.last + 1] -= aligned(block.bytes);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes.empty() ? 0 : std::ranges::max(changes);
}

}  // namespace trainer
