
#include <algorithm>
#include <utility>

#include "formats/images/decoders.h"

namespace trainer {
namespace {

std::uint8_t luma(const std::uint8_t* rgb) {
  return (rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 32768U) >> 16U;
}

float luma(const float* rgb) {
  return static_cast<float>(0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]);
}

template <class Value>
constexpr Value kOpaque = sizeof(Value) == 1 ? 255 : 65535;

/// A zero in one band of a photograph is a colour, so there all bands must agree.
template <class Value>
bool is_missing_pixel(const Value* pixel, bool coloured, float missing) {
  const auto gaps = std::count(pixel, pixel + (coloured ? 3 : 1), missing);
  return gaps >= (coloured && sizeof(Value) == 1 ? 3 : 1);
}

template <class Value>
void convert(std::span<const Value> from, std::size_t stored, Value* to, int wanted,
             std::optional<float> missing) {
  const bool coloured = stored >= 3, has_alpha = stored % 2 == 0;
  for (std::size_t at = 0; at < from.size(); at += stored) {
    const Value* pixel = &from[at];
    if (missing && is_missing_pixel(pixel, coloured, *missing)) {
      to = std::fill_n(to, wanted, static_cast<Value>(*missing));
      continue;
    }
    if (wanted == 1) {
      *to++ = coloured ? luma(pixel) : *pixel;
      continue;
    }
    for (int colour = 0; colour < 3; ++colour) *to++ = pixel[coloured ? colour : 0];
    if (wanted == 4) *to++ = has_alpha ? pixel[stored - 1] : kOpaque<Value>;
  }
}

/// Without its alpha, a drawing in one colour would be a blank picture.
template <class Value>
void blend_drawing(std::span<Value> values, std::size_t stored) {
  const std::size_t alpha = stored - 1;
  bool varies = false;
  for (std::size_t at = 0; at < values.size(); at += stored) {
    if (!std::equal(&values[at], &values[at + alpha], values.data())) return;
    varies |= values[at + alpha] != values[alpha];
  }
  if (!varies) return;
  const float white = kOpaque<Value>;
  const float paper = (alpha == 3 ? luma(values.data()) : values[0]) < white / 2 ? white : 0;
  const float rounding = sizeof(Value) == 1 ? 0.5F : 0;
  for (std::size_t at = 0; at < values.size(); at += stored) {
    for (Value& value : values.subspan(at, alpha)) {
      value = static_cast<Value>(paper + (value - paper) * values[at + alpha] / white + rounding);
    }
  }
}

}  // namespace

void convert_channels(Sample& image, int channels) {
  Shape shape = image.shape();
  const std::int64_t stored = std::exchange(shape.back(), channels);
  if (stored == channels || (channels != 1 && channels != 3 && channels != 4)) return;
  if (stored % 2 == 0 && channels != 4) {
    image.holds_bytes() ? blend_drawing(image.values<std::uint8_t>(), stored)
                        : blend_drawing(image.values<float>(), stored);
  }
  Sample converted;
  image.visit([&]<class Value>(std::span<const Value> values) {
    convert(values, stored, converted.make<Value>(shape).data(), channels, image.missing);
  });
  converted.missing = image.missing;
  image = std::move(converted);
}

}  // namespace trainer
