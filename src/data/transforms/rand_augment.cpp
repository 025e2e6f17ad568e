#include "data/transforms/rand_augment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trainer {
namespace {

using Byte = std::uint8_t;
using LevelMap = std::array<Byte, 256>;
using Histogram = std::array<std::int64_t, 256>;

/// torchvision cuts the fraction off.
Byte as_byte(float value) { return static_cast<Byte>(std::clamp(static_cast<int>(value), 0, 255)); }

template <class Function>
LevelMap level_map(const Function& function) {
  LevelMap map{};
  for (int level = 0; level < 256; ++level) {
    map[level] = as_byte(static_cast<float>(function(level)));
  }
  return map;
}

class Photo {
 public:
  explicit Photo(Sample& sample)
      : values_(sample.values<Byte>()), channels_(sample.shape().back()) {}

  void remap(const LevelMap& map) {
    for (Byte& value : values_) value = map[value];
  }

  void remap_each_channel(LevelMap (*map_for)(const Histogram&)) {
    for (std::size_t c = 0; c < channels_; ++c) {
      Histogram counts{};
      for (std::size_t i = c; i < values_.size(); i += channels_) ++counts[values_[i]];
      const LevelMap map = map_for(counts);
      for (std::size_t i = c; i < values_.size(); i += channels_) values_[i] = map[values_[i]];
    }
  }

  void saturate(float gain) {
    if (channels_ != 3) return;
    for (Byte *pixel = values_.data(), *end = pixel + values_.size(); pixel != end; pixel += 3) {
      const float grey = (1 - gain) * grey_of(pixel);
      for (int c = 0; c < 3; ++c) pixel[c] = as_byte(gain * pixel[c] + grey);
    }
  }

  float mean_grey() const {
    std::int64_t sum = 0;
    for (std::size_t i = 0; i < values_.size(); i += channels_) {
      sum += channels_ == 1 ? values_[i] : grey_of(&values_[i]);
    }
    return static_cast<float>(sum * channels_) / static_cast<float>(values_.size());
  }

 private:
  static Byte grey_of(const Byte* rgb) {
    return static_cast<Byte>(0.2989F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]);
  }

  std::span<Byte> values_;
  std::size_t channels_;
};

int darkest(const Histogram& counts) {
  return static_cast<int>(std::ranges::find_if(counts, std::identity()) - counts.begin());
}

int brightest(const Histogram& counts) {
  return static_cast<int>(counts.rend() -
                          std::find_if(counts.rbegin(), counts.rend(), std::identity())) -
         1;
}

LevelMap stretched(const Histogram& counts) {
  const int low = darkest(counts), high = brightest(counts);
  if (low == high) return level_map(std::identity());
  const float gain = 255.0F / static_cast<float>(high - low);
  return level_map([&](int level) { return static_cast<float>(level - low) * gain; });
}

LevelMap equalized(const Histogram& counts) {
  Histogram below{};
  std::exclusive_scan(counts.begin(), counts.end(), below.begin(), std::int64_t{0});
  const std::int64_t step = below[brightest(counts)] / 255;
  if (step == 0) return level_map(std::identity());
  return level_map([&](int level) { return (below[level] + step / 2) / step; });
}

/// Away from a blurred copy, or towards it. The border stays.
void sharpen(Scratch& scratch, float gain) {
  const Shape shape = scratch.sample.shape();
  const Byte* from = scratch.sample.values<Byte>().data();
  Byte* to = scratch.spare.make_bytes(shape).data();
  std::copy_n(from, element_count(shape), to);
  const std::int64_t pixel = shape[2], row = shape[1] * pixel;
  std::vector<std::uint16_t> sums(row);
  std::uint16_t* columns = sums.data();
  for (std::int64_t y = 1; y + 1 < shape[0]; ++y) {
    const Byte* line = from + y * row;
    for (std::int64_t i = 0; i < row; ++i) columns[i] = line[i - row] + line[i] + line[i + row];
    for (std::int64_t i = pixel; i < row - pixel; ++i) {
      const auto sum = static_cast<std::uint16_t>(columns[i - pixel] + columns[i] +
                                                  columns[i + pixel] + 4 * line[i] + 6);
      const int blurred = sum / 13;
      to[y * row + i] = as_byte(gain * line[i] + (1 - gain) * static_cast<float>(blurred));
    }
  }
  scratch.advance();
}

}  // namespace

enum class RandAugment::Operation : std::size_t {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  auto_contrast,
  equalize,
};

const Names& RandAugment::operation_names() {
  static const Names kNames{"Identity",  "ShearX",     "ShearY",       "TranslateX", "TranslateY",
                            "Rotate",    "Brightness", "Color",        "Contrast",   "Sharpness",
                            "Posterize", "Solarize",   "AutoContrast", "Equalize"};
  return kNames;
}

RandAugment::RandAugment(const Transform& transform, TransformDraws random)
    : operation_(static_cast<Operation>(
          transform.operations[random.next_below(std::ssize(transform.operations))])),
      magnitude_(random.within(transform.factors[0].value())),
      sign_(random.next_sign()) {}

Warp RandAugment::warp(const Shape& size) const {
  const double shear = 0.3 * magnitude_ * sign_;
  const auto shift = [&](std::int64_t extent) {
    return -std::trunc(150.0 / 331 * static_cast<double>(extent) * magnitude_ * sign_);
  };
  switch (operation_) {
    // These two keep the image's corner in its place, which is half a pixel from the first centre.
    case Operation::shear_x: return {.x = {shear, 1, shear / 2}};
    case Operation::shear_y: return {.y = {1, shear, shear / 2}};
    case Operation::translate_x: return Warp::along(0, 1, shift(size[1]));
    case Operation::translate_y: return Warp::along(1, 1, shift(size[0]));
    case Operation::rotate: return Warp::rotation(30.0 / 360 * magnitude_ * sign_, size);
    default: return {};
  }
}

void RandAugment::recolour(Scratch& scratch) const {
  if (operation_ < Operation::brightness) return;
  if (!scratch.sample.holds_bytes()) {
    std::ranges::transform(scratch.sample.values<float>(),
                           scratch.spare.make_bytes(scratch.sample.shape()).begin(),
                           [](float value) { return as_byte(std::round(value)); });
    scratch.advance();
  }
  Photo photo(scratch.sample);
  const auto gain = static_cast<float>(1 + 0.9 * magnitude_ * sign_);
  const auto blend_with = [&](float grey) {
    photo.remap(
        level_map([&](int level) { return gain * static_cast<float>(level) + (1 - gain) * grey; }));
  };
  const auto lost_bits = static_cast<unsigned>(std::nearbyint(4 * magnitude_));
  const double threshold = 255 * (1 - magnitude_);
  switch (operation_) {
    case Operation::brightness: return blend_with(0);
    case Operation::color: return photo.saturate(gain);
    case Operation::contrast: return blend_with(photo.mean_grey());
    case Operation::sharpness: return sharpen(scratch, gain);
    case Operation::posterize:
      return photo.remap(
          level_map([&](unsigned level) { return level >> lost_bits << lost_bits; }));
    case Operation::solarize:
      return photo.remap(
          level_map([&](int level) { return level >= threshold ? 255 - level : level; }));
    case Operation::auto_contrast: return photo.remap_each_channel(stretched);
    default: return photo.remap_each_channel(equalized);
  }
}

}  // namespace trainer
