#include "formats/images/channels.h"

#include <utility>

#include "base/error.h"

namespace trainer {
namespace {

std::uint8_t luma(const std::uint8_t* rgb) {
  return (rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 32768U) >> 16U;
}

float luma(const float* rgb) {
  return static_cast<float>(0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]);
}

template <class Value>
void convert(std::span<const Value> from, std::size_t stored, Value* to, int wanted) {
  constexpr Value kOpaque = sizeof(Value) == 1 ? 255 : 65535;
  const bool coloured = stored >= 3, has_alpha = stored % 2 == 0;
  for (std::size_t at = 0; at < from.size(); at += stored) {
    const Value* pixel = &from[at];
    if (wanted == 1) {
      *to++ = coloured ? luma(pixel) : *pixel;
      continue;
    }
    for (int colour = 0; colour < 3; ++colour) *to++ = pixel[coloured ? colour : 0];
    if (wanted == 4) *to++ = has_alpha ? pixel[stored - 1] : kOpaque;
  }
}

}  // namespace

void convert_channels(Sample& image, int channels) {
  Shape shape = image.shape();
  const std::int64_t stored = std::exchange(shape.back(), channels);
  if (stored == channels || (channels != 1 && channels != 3 && channels != 4)) return;
  Sample converted;
  image.visit([&]<class Value>(std::span<const Value> values) {
    convert(values, stored, converted.make<Value>(shape).data(), channels);
  });
  image = std::move(converted);
}

void keep_mask_channel(Sample& mask, const std::string& name) {
  const std::size_t stored = mask.shape().back();
  mask.visit([&](auto values) {
    for (std::size_t at = 0; stored >= 3 && at < values.size(); at += stored) {
      if (values[at] == values[at + 1] && values[at] == values[at + 2]) continue;
      throw InputError(name + " is a mask in colours, which do not say which class is which.",
                       "Save it with a palette, or in grey with the class numbers as values.");
    }
  });
  convert_channels(mask, 1);
}

}  // namespace trainer
