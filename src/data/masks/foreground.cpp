#include "data/masks/foreground.h"

#include <fmt/format.h>

#include <map>

namespace trainer {
namespace {

/// Evenly spaced ones among any number of places, in one pass.
class SpacedPlaces {
 public:
  void add(std::int64_t place) {
    constexpr std::size_t kMost = 1024;
    if ((seen_++ & (stride_ - 1)) != 0) return;
    kept.push_back(place);
    if (kept.size() < kMost) return;
    for (std::size_t i = 0; i < kMost / 2; ++i) kept[i] = kept[2 * i];
    kept.resize(kMost / 2);
    stride_ *= 2;
  }

  std::vector<std::int64_t> kept;

 private:
  std::uint64_t seen_ = 0, stride_ = 1;
};

/// The mask's height and width, and then for each class its number of places, and those.
std::vector<double> survey_foreground(const Foreground& foreground, std::int64_t index,
                                      Scratch& scratch) {
  std::map<std::int64_t, SpacedPlaces> by_class;
  std::int64_t before = 0;
  const auto ignored = static_cast<float>(foreground.ignored_class.value_or(0));
  foreground.masks->read_slabs(index, scratch, [&] {
    const std::int64_t channels = scratch.sample.shape().back();
    scratch.sample.visit([&](auto values) {
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const float value = values[i];
        if (!(value > 0.5F) || value == ignored) continue;
        const std::int64_t label = channels == 1 ? static_cast<std::int64_t>(value) : i % channels;
        if (label > 0 || !foreground.is_one_hot) by_class[label].add(before + i / channels);
      }
    });
    before += std::ssize(scratch.sample) / channels;
  });
  const Shape& shape = scratch.sample.shape();
  const std::int64_t width = shape.end()[-2],
                     height = shape.size() == 4 ? shape[1] : before / width;
  std::vector<double> numbers{static_cast<double>(height), static_cast<double>(width)};
  for (const auto& [label, places] : by_class) {
    numbers.push_back(static_cast<double>(places.kept.size()));
    numbers.insert(numbers.end(), places.kept.begin(), places.kept.end());
  }
  return numbers;
}

}  // namespace

std::optional<Position> Foreground::draw(std::int64_t index, TransformDraws random,
                                         Scratch& scratch) const {
  const std::vector<double> numbers =
      masks->remember(index, fmt::format("foreground {} {}", ignored_class.value_or(0), is_one_hot),
                      [&] { return survey_foreground(*this, index, scratch); });
  std::vector<std::span<const double>> classes;
  for (std::size_t at = 2; at < numbers.size(); at += 1 + classes.back().size()) {
    classes.emplace_back(&numbers[at + 1], static_cast<std::size_t>(numbers[at]));
  }
  if (classes.empty()) return std::nullopt;
  const std::span<const double> places = classes[random.next_below(std::ssize(classes))];
  const auto place = static_cast<std::int64_t>(places[random.next_below(std::ssize(places))]);
  const auto [row, x] = std::div(place, static_cast<std::int64_t>(numbers[1]));
  const auto [z, y] = std::div(row, static_cast<std::int64_t>(numbers[0]));
  return Position{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z)};
}

}  // namespace trainer
