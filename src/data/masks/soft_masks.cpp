#include "data/masks/soft_masks.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

/// What JPEG's noise and a filter's ringing make of black and white stays within this of them.
constexpr int kMaskNoise = 48;

/// The pixels that are neither black nor white, by what lies around them.
struct MaskGreys {
  explicit MaskGreys(const Sample& mask)
      : values_(mask.values<std::uint8_t>()), width_(mask.shape().end()[-2]) {
    for (std::int64_t at = 0; at < std::ssize(values_); ++at) {
      const int value = values_[at];
      white += value >= 255 - kMaskNoise ? 1 : 0;
      if (value == 0 || value == 255) continue;
      const auto [least, most] = range_around(at);
      flat += least == most ? 1 : 0;
      plateau += most - least < kMaskNoise / 2 && least > 16 && most < 240 ? 1 : 0;
      if (value <= kMaskNoise || value >= 255 - kMaskNoise) continue;
      ++middling;
      sloping += least < value && value < most ? 1 : 0;
      beside_black += least <= kMaskNoise / 8 ? 1 : 0;
    }
  }

  std::int64_t white = 0;
  std::int64_t flat = 0;          ///< Among neighbours of the same grey.
  std::int64_t plateau = 0;       ///< Or of nearly the same.
  std::int64_t middling = 0;      ///< Further from black and white than noise reaches.
  std::int64_t sloping = 0;       ///< Middling, between a darker neighbour and a brighter one.
  std::int64_t beside_black = 0;  ///< Middling, with a black neighbour.

  /// A heat map's peak is mostly slope. So is a thin line, but that falls to black at once.
  bool are_peaks() const { return middling > 3 * white && 2 * beside_black < middling; }

 private:
  std::pair<int, int> range_around(std::int64_t at) const {
    int least = 255, most = 0;
    const std::int64_t x = at % width_;
    for (const std::int64_t row : {at - x - width_, at - x, at - x + width_}) {
      if (row < 0 || row >= std::ssize(values_)) continue;
      for (std::int64_t i = std::max<std::int64_t>(x - 1, 0); i < std::min(x + 2, width_); ++i) {
        least = std::min<int>(least, values_[row + i]);
        most = std::max<int>(most, values_[row + i]);
      }
    }
    return {least, most};
  }

  std::span<const std::uint8_t> values_;
  std::int64_t width_;
};

void threshold_mask(Sample& mask) {
  for (std::uint8_t& value : mask.values<std::uint8_t>()) value = value < 128 ? 0 : 255;
}

/// Keeps the first channel. False if any pixel has a colour.
bool reduce_to_grey(Sample& mask) {
  const std::size_t channels = mask.shape().back();
  const std::span<std::uint8_t> values = mask.values<std::uint8_t>();
  for (std::size_t at = 0; at < values.size(); at += channels) {
    const auto [least, most] = std::ranges::minmax(values.subspan(at, channels < 3 ? 1 : 3));
    if (most - least > kMaskNoise) return false;
    values[at / channels] = values[at];
  }
  mask.make_bytes(with_last(without_last(mask.shape()), 1));
  return true;
}

/// Noise stays in JPEG's blocks that have an edge. All dark blocks without one are the same black.
bool has_dark_classes(const Sample& mask) {
  constexpr std::int64_t kSide = 8;
  const std::span<const std::uint8_t> values = mask.values<std::uint8_t>();
  const std::int64_t width = mask.shape().end()[-2], height = std::ssize(values) / width;
  std::array<std::int64_t, kMaskNoise + 1> blocks{};  // By their darkest value.
  for (std::int64_t top = 0; top + kSide <= height; top += kSide) {
    for (std::int64_t left = 0; left + kSide <= width; left += kSide) {
      int least = 255, most = 0;
      for (std::int64_t i = 0; i < kSide * kSide; ++i) {
        const int value = values[(top + i / kSide) * width + left + i % kSide];
        least = std::min(least, value);
        most = std::max(most, value);
      }
      if (most <= kMaskNoise) ++blocks[least];
    }
  }
  const std::int64_t brighter = std::reduce(std::ranges::max_element(blocks) + 1, blocks.end());
  return 100 * brighter > std::reduce(blocks.begin(), blocks.end());
}

bool was_black_and_white(const Sample& mask) {
  const auto [least, most] = std::ranges::minmax(mask.values<std::uint8_t>());
  // At a low quality, plain black comes back as 1 or 2.
  if (most < 128) return least == most && most <= 2;
  if (has_dark_classes(mask)) return false;
  const MaskGreys greys(mask);
  if (greys.plateau > 2 + greys.middling / 10) return false;
  return 2 * greys.sloping >= greys.middling || greys.middling <= 2 + greys.white / 4;
}

}  // namespace

void sharpen_lossy_mask(Sample& mask, const Path& path) {
  if (mask.holds_bytes() && reduce_to_grey(mask) && was_black_and_white(mask)) {
    return threshold_mask(mask);
  }
  throw InputError(path.string() +
                       " is not black and white, and JPEG cannot hold class numbers or their "
                       "colours: its noise makes other classes of them.",
                   "Export the masks again from their source, as PNG. If they are pictures, pass "
                   "--output-kind image.");
}

void sharpen_smoothed_mask(Sample& mask) {
  if (!mask.holds_bytes() || mask.shape().size() != 3) return;
  std::array<bool, 256> occurs{};
  for (const std::uint8_t value : mask.values<std::uint8_t>()) occurs[value] = true;
  // A single grey between black and white is a trimap's outline.
  if (std::count(occurs.begin() + 1, occurs.end() - 1, true) < 2) return;
  if (std::count(occurs.end() - kMaskNoise, occurs.end(), true) == 0) return;
  const MaskGreys greys(mask);
  if (greys.flat > 0 || greys.middling == 0 || greys.are_peaks()) return;
  if (2 * greys.sloping >= greys.middling) threshold_mask(mask);
}

}  // namespace trainer
