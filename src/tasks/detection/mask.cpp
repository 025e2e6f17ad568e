#include "tasks/detection/mask.h"

#include <cmath>

namespace trainer::detection {
namespace {

// In the text, a count is a signed number in groups of five bits, the lowest first, a letter each.
// From the fourth on, it is the difference from the count before the last.
constexpr int kFirstLetter = '0';
constexpr int kGroupBits = 5;
constexpr int kGroup = 0x1f, kSign = 0x10, kGoesOn = 0x20;
constexpr std::size_t kPlainCounts = 3;

void append_number(std::int64_t number, std::string& text) {
  for (bool goes_on = true; goes_on;) {
    const auto group = static_cast<int>(number & kGroup);
    number >>= kGroupBits;
    goes_on = number != ((group & kSign) != 0 ? -1 : 0);
    text += static_cast<char>(kFirstLetter + group + (goes_on ? kGoesOn : 0));
  }
}

/// Takes it off the front of `text`.
std::optional<std::int64_t> take_number(std::string_view& text) {
  constexpr int kMostBits = 35;
  std::int64_t number = 0;
  for (int bits = 0; bits < kMostBits && !text.empty();) {
    const int letter = text.front() - kFirstLetter;
    text.remove_prefix(1);
    if (letter < 0 || letter > kGroup + kGoesOn) break;
    number += std::int64_t{letter & kGroup} << bits;
    bits += kGroupBits;
    if ((letter & kGoesOn) != 0) continue;
    return (letter & kSign) != 0 ? number - (std::int64_t{1} << bits) : number;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Mask> Mask::from_counts(Size size, std::span<const std::int64_t> counts) {
  Mask mask(size);
  std::int64_t position = 0;
  for (std::size_t i = 0; i < counts.size(); position += counts[i++]) {
    if (counts[i] < 0 || counts[i] > size.area() - position) return std::nullopt;
    if (i % 2 == 1) mask.add(position, position + counts[i]);
  }
  return position == size.area() ? std::optional(std::move(mask)) : std::nullopt;
}

std::optional<Mask> Mask::from_text(Size size, std::string_view text) {
  std::vector<std::int64_t> counts;
  while (!text.empty()) {
    const std::optional<std::int64_t> number = take_number(text);
    if (!number) return std::nullopt;
    counts.push_back(*number + (counts.size() < kPlainCounts ? 0 : counts.end()[-2]));
    if (counts.back() < 0 || counts.back() > size.area()) return std::nullopt;
  }
  return from_counts(size, counts);
}

std::string Mask::to_text() const {
  std::vector<std::int64_t> counts;
  std::int64_t position = 0;
  for (const Run& run : runs_) {
    counts.insert(counts.end(), {run.first - position, run.end - run.first});
    position = run.end;
  }
  if (position < size_.area()) counts.push_back(size_.area() - position);
  std::string text;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    append_number(counts[i] - (i < kPlainCounts ? 0 : counts[i - 2]), text);
  }
  return text;
}

void Mask::add(std::int64_t first, std::int64_t end) {
  if (first >= end) return;
  if (!runs_.empty() && first <= runs_.back().end) {
    runs_.back().end = std::max(runs_.back().end, static_cast<std::int32_t>(end));
  } else {
    runs_.push_back({static_cast<std::int32_t>(first), static_cast<std::int32_t>(end)});
  }
}

void Mask::unite(const Mask& other) {
  std::vector<Run> both(runs_.size() + other.runs_.size());
  std::ranges::merge(runs_, other.runs_, both.begin(), {}, &Run::first, &Run::first);
  runs_.clear();
  for (const Run& run : both) add(run.first, run.end);
}

std::int64_t Mask::area() const {
  std::int64_t pixels = 0;
  for (const Run& run : runs_) pixels += run.end - run.first;
  return pixels;
}

std::int64_t Mask::area_shared_with(const Mask& other) const {
  std::int64_t pixels = 0;
  auto mine = runs_.begin(), theirs = other.runs_.begin();
  while (mine != runs_.end() && theirs != other.runs_.end()) {
    pixels += std::max(std::min(mine->end, theirs->end) - std::max(mine->first, theirs->first), 0);
    ++(mine->end < theirs->end ? mine : theirs);
  }
  return pixels;
}

Box Mask::bounds() const {
  if (runs_.empty()) return {};
  Box box{INFINITY, INFINITY, 0, 0};
  for_each_stroke([&](double x, double top, double bottom) {
    box = {std::min(box.left, x), std::min(box.top, top), x + 1, std::max(box.bottom, bottom)};
  });
  return box;
}

}  // namespace trainer::detection
