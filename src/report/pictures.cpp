#include "report/pictures.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/shapes.h"
#include "formats/images/png_writer.h"

namespace trainer {
namespace {

using Colour = std::array<std::uint8_t, 3>;

template <class Number>
void take_plane(const Shape& shape, const Number* values, Plane& plane) {
  constexpr std::int64_t kLongestSide = 160;
  if (!is_spatial(shape)) return;
  const std::int64_t rows = shape[shape.size() - 3], columns = shape[shape.size() - 2],
                     channels = shape.back();
  if (shape.size() == 4) values += shape[0] / 2 * rows * columns * channels;
  const std::int64_t step = (std::max(rows, columns) - 1) / kLongestSide + 1;
  plane.height = static_cast<int>((rows - 1) / step + 1);
  plane.width = static_cast<int>((columns - 1) / step + 1);
  plane.channels = static_cast<int>(channels);
  for (std::int64_t y = 0; y < rows; y += step) {
    for (std::int64_t x = 0; x < columns; x += step) {
      const Number* pixel = values + (y * columns + x) * channels;
      plane.values.insert(plane.values.end(), pixel, pixel + channels);
    }
  }
}

template <class ColourOf>
Picture paint(const Plane& plane, std::string caption, const ColourOf& colour_of) {
  Picture picture{plane.width, plane.height, "", std::move(caption)};
  if (plane.values.empty()) return picture;
  std::vector<std::uint8_t> pixels;
  for (std::size_t at = 0; at < plane.values.size(); at += plane.channels) {
    const Colour colour = colour_of(std::span(plane.values).subspan(at, plane.channels));
    pixels.insert(pixels.end(), colour.begin(), colour.end());
  }
  picture.png = encode_rgb_png(pixels, plane.width, plane.height);
  return picture;
}

}  // namespace

Plane::Plane(const Shape& shape, std::span<const float> all) {
  take_plane(shape, all.data(), *this);
}

Plane Plane::of_input(const BatchRow& row) {
  Plane plane;
  const Field& field = row.layout.inputs[0];
  if (field.type == DataType::u8) {
    take_plane(field.sample_shape, reinterpret_cast<const std::uint8_t*>(row.memory(field)), plane);
  } else {
    take_plane(field.sample_shape, row.floats(field), plane);
  }
  return plane;
}

Picture Plane::as_image(std::string caption) const {
  float least = INFINITY, most = -INFINITY;
  for (const float value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  const auto level = [&](float value) {
    const float fraction = (value - least) / (most - least);
    return static_cast<std::uint8_t>(std::isfinite(fraction) ? 255 * fraction : 0);
  };
  const std::size_t step = channels == 3 || channels == 4 ? 1 : 0;
  return paint(*this, std::move(caption), [&](std::span<const float> pixel) {
    return Colour{level(pixel[0]), level(pixel[step]), level(pixel[2 * step])};
  });
}

Picture Plane::as_mask(std::string caption, float threshold) const {
  constexpr Colour kBackground{24, 28, 38};
  constexpr auto kColours = std::to_array<Colour>({{250, 204, 76},
                                                   {72, 149, 239},
                                                   {229, 72, 77},
                                                   {52, 199, 137},
                                                   {175, 122, 240},
                                                   {244, 140, 190},
                                                   {110, 220, 230}});
  return paint(*this, std::move(caption), [&](std::span<const float> pixel) {
    std::size_t label = std::ranges::max_element(pixel) - pixel.begin();
    if (channels == 1 && pixel[0] > threshold) {
      label = threshold > 0 ? static_cast<std::size_t>(std::clamp(pixel[0], 1.0F, 1e6F)) : 1;
    }
    return label == 0 ? kBackground : kColours[(label - 1) % kColours.size()];
  });
}

std::vector<Picture> pictures_of_inputs(const Dataset& data) {
  constexpr std::int64_t kInputs = 8;
  const BatchLayout layout = data.fields().placed(1, 0);
  if (!is_spatial(layout.inputs[0].sample_shape)) return {};
  std::vector<std::byte> batch(layout.bytes);
  const BatchRow row{layout, batch.data(), 0};
  std::vector<Picture> pictures;
  Scratch scratch;
  const std::int64_t count = std::min(kInputs, data.size());
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      data.peek(i * data.size() / count, row, scratch);
      pictures.push_back(Plane::of_input(row).as_image(""));
    } catch (const InputError&) {
      // The step that meets this sample will report it.
    }
  }
  return pictures;
}

}  // namespace trainer
