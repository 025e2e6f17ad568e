#include "data/transforms/intensity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

/// Every `step`-th value.
struct Channel {
  std::span<float> values;
  std::size_t step;

  template <class Use>
  void for_each(const Use& use) const {
    for (std::size_t i = 0; i < values.size(); i += step) {
      if (std::isfinite(values[i])) use(values[i]);
    }
  }
};

/// As NumPy interpolates it.
double percentile(std::vector<float>& values, double percent) {
  const double place = percent / 100 * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(place);
  std::nth_element(values.begin(), below, values.end());
  if (below + 1 == values.end()) return *below;
  const double above = *std::min_element(below + 1, values.end());
  return *below + (above - *below) * (place - std::floor(place));
}

void clip_channel(const Channel& channel, Interval bounds, bool are_percentiles) {
  if (are_percentiles) {
    std::vector<float> all;
    all.reserve(channel.values.size() / channel.step + 1);
    channel.for_each([&](float value) { all.push_back(value); });
    if (all.empty()) return;
    bounds = {percentile(all, bounds.low), percentile(all, bounds.high)};
  }
  const auto low = static_cast<float>(bounds.low), high = static_cast<float>(bounds.high);
  channel.for_each([&](float& value) { value = std::clamp(value, low, high); });
}

void standardize_channel(const Channel& channel, bool spares_zeros) {
  const auto for_counted = [&](const auto& use) {
    channel.for_each([&](float& value) {
      if (!spares_zeros || value != 0) use(value);
    });
  };
  double count = 0, sum = 0, squares = 0;
  for_counted([&](float value) {
    count += 1;
    sum += value;
  });
  const double mean = sum / count;
  for_counted([&](float value) { squares += (value - mean) * (value - mean); });
  const double gain = squares > 0 ? 1 / std::sqrt(squares / count) : 1;
  for_counted([&](float& value) { value = static_cast<float>((value - mean) * gain); });
}

}  // namespace

IntensityRule IntensityRule::parse(const Config& settings) {
  IntensityRule rule;
  if (const Config* which = settings.find("standardize-each")) {
    constexpr std::array kByWord{Standardized::all, Standardized::nonzero, Standardized::none,
                                 Standardized::all, Standardized::none};
    rule.standardized = kByWord.at(which->choice({"all", "nonzero", "none", "true", "false"}));
  }
  const Config* given = settings.find("clip");
  if (!given || given->text == "none") return rule;
  const Names words = given->names();
  rule.clips_by_percentile = !words.empty() && words[0].ends_with('%');
  std::vector<double> bounds;
  for (const std::string& word : words) {
    if (word.ends_with('%') != rule.clips_by_percentile) break;
    const auto bound = parse_number(word.substr(0, word.size() - (word.ends_with('%') ? 1 : 0)));
    if (!bound || (rule.clips_by_percentile && (*bound < 0 || *bound > 100))) break;
    bounds.push_back(*bound);
  }
  if (words.size() != 2 || bounds.size() != 2 || bounds[0] >= bounds[1]) {
    given->refuse("a lower and an upper bound",
                  "Write a window like [-160, 240], or percentiles like [0.5%, 99.5%].");
  }
  rule.clip = {bounds[0], bounds[1]};
  return rule;
}

std::string IntensityRule::in_words() const {
  Names steps;
  if (clip) {
    steps.push_back(fmt::format("clipped to {}{} to {}",
                                clips_by_percentile ? "the percentiles " : "", clip->low,
                                clip->high));
  }
  if (standardized != Standardized::none) {
    steps.push_back(
        fmt::format("standardised in each sample{}",
                    standardized == Standardized::nonzero ? ", but for its zeros" : ""));
  }
  return join(steps, " and ");
}

void IntensityRule::apply(std::span<float> values, std::size_t channels) const {
  for (std::size_t c = 0; c < channels; ++c) {
    const Channel channel{values.subspan(c), channels};
    if (clip) clip_channel(channel, *clip, clips_by_percentile);
    if (standardized == Standardized::none) continue;
    standardize_channel(channel, standardized == Standardized::nonzero);
  }
}

}  // namespace trainer
