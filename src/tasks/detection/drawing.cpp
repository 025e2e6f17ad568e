#include "tasks/detection/drawing.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <cmath>

#include "data/transforms/resample.h"
#include "formats/images/png_writer.h"

namespace trainer::detection {
namespace {

using Colour = std::array<float, 3>;

constexpr Colour kInk{20, 22, 30};
constexpr auto kColours = std::to_array<Colour>({{250, 204, 76},
                                                 {92, 169, 255},
                                                 {255, 102, 107},
                                                 {52, 209, 137},
                                                 {195, 142, 255},
                                                 {255, 150, 60},
                                                 {110, 220, 230},
                                                 {244, 140, 190}});

constexpr int kGlyphWidth = 3, kGlyphHeight = 5;

/// An octal digit for each row of dots, from the top.
unsigned glyph_of(char letter) {
  constexpr std::string_view kLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ%-_ ";
  constexpr std::array<unsigned, kLetters.size()> kGlyphs{
      075557, 026227, 071747, 071717, 055711, 074717, 074757, 071122, 075757, 075717,
      025755, 065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152,
      055655, 044447, 057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222,
      055557, 055552, 055775, 055255, 055222, 071247, 051245, 000700, 000007, 0};
  constexpr unsigned kQuestionMark = 061202;
  const std::size_t place =
      kLetters.find(static_cast<char>(std::toupper(static_cast<unsigned char>(letter))));
  return place == std::string_view::npos ? kQuestionMark : kGlyphs[place];
}

class Canvas {
 public:
  Canvas(const DetectionImage& image, std::optional<std::int64_t> longest_side) {
    image.read(3, scratch_.sample);
    const Shape shape = scratch_.sample.shape();
    stored_ = size_ = {shape[0], shape[1]};
    const std::int64_t longest = std::max(size_.height, size_.width);
    if (longest_side && *longest_side < longest) {
      size_ = {std::max<std::int64_t>(size_.height * *longest_side / longest, 1),
               std::max<std::int64_t>(size_.width * *longest_side / longest, 1)};
      resize(scratch_, std::array{size_.height, size_.width}, Filter::antialiased);
    }
    constexpr std::int64_t kPixelsForEachDot = 200;
    dot_ = std::max<std::int64_t>(std::max(size_.height, size_.width) / kPixelsForEachDot, 1);
    scratch_.sample.visit([&](auto values) { take_pixels(values, shape.back()); });
  }

  void tint(const Mask& mask, const Colour& colour) {
    // A pixel of the canvas belongs to the stored pixel in which it begins.
    const auto scaled = [](std::int64_t at, std::int64_t to, std::int64_t from) {
      return static_cast<double>((at * to + from - 1) / from);  // NOLINT(bugprone-integer-division)
    };
    mask.for_each_stroke([&](std::int64_t x, std::int64_t top, std::int64_t bottom) {
      fill(
          {scaled(x, size_.width, stored_.width), scaled(top, size_.height, stored_.height),
           scaled(x + 1, size_.width, stored_.width), scaled(bottom, size_.height, stored_.height)},
          colour, 0.5F);
    });
  }

  void frame(const Box& stored, const Colour& colour, const std::string& label) {
    const Box box = stored.resized(stored_, size_).within(size_);
    const auto dot = static_cast<double>(dot_);
    fill({box.left, box.top, box.right, box.top + dot}, colour);
    fill({box.left, box.bottom - dot, box.right, box.bottom}, colour);
    fill({box.left, box.top, box.left + dot, box.bottom}, colour);
    fill({box.right - dot, box.top, box.right, box.bottom}, colour);

    const double width = dot * static_cast<double>(label.size() * (kGlyphWidth + 1) + 1);
    const double height = dot * (kGlyphHeight + 2);
    const double left = std::max(std::min(box.left, static_cast<double>(size_.width) - width), 0.0);
    const double top = std::max(box.top - height, 0.0);
    fill({left, top, left + width, top + height}, colour);
    for (std::size_t i = 0; i < label.size(); ++i) {
      write(label[i], left + dot * static_cast<double>(i * (kGlyphWidth + 1) + 1), top + dot);
    }
  }

  Picture picture() const {
    const auto width = static_cast<int>(size_.width), height = static_cast<int>(size_.height);
    return {width, height, encode_rgb_png(pixels_, width, height)};
  }

 private:
  /// Values of more than 8 bits are scaled so that the brightest is white.
  template <class Value>
  void take_pixels(std::span<const Value> values, std::int64_t channels) {
    const float gain = sizeof(Value) == 1 ? 1 : 255.0F / std::ranges::max(values);
    pixels_.resize(size_.area() * 3);
    for (std::int64_t i = 0; i < std::ssize(pixels_); ++i) {
      const float level = gain * values[i / 3 * channels + std::min(i % 3, channels - 1)];
      pixels_[i] = level > 0 ? static_cast<std::uint8_t>(std::min(level, 255.0F)) : 0;
    }
  }

  void fill(const Box& area, const Colour& colour, float opacity = 1) {
    const Box box = area.within(size_);
    for (std::int64_t y = std::lround(box.top); y < std::lround(box.bottom); ++y) {
      for (std::int64_t x = std::lround(box.left); x < std::lround(box.right); ++x) {
        std::uint8_t* pixel = &pixels_[(y * size_.width + x) * 3];
        for (int c = 0; c < 3; ++c) {
          pixel[c] = static_cast<std::uint8_t>(opacity * colour[c] + (1 - opacity) * pixel[c]);
        }
      }
    }
  }

  void write(char letter, double left, double top) {
    const auto dot = static_cast<double>(dot_);
    unsigned dots = glyph_of(letter);
    for (int row = kGlyphHeight - 1; row >= 0; --row) {
      for (int column = kGlyphWidth - 1; column >= 0; --column, dots >>= 1U) {
        const double x = left + column * dot, y = top + row * dot;
        if ((dots & 1U) != 0) fill({x, y, x + dot, y + dot}, kInk);
      }
    }
  }

  Scratch scratch_;
  Size stored_, size_;
  std::int64_t dot_ = 1;  ///< The width of a line, in pixels.
  std::vector<std::uint8_t> pixels_;
};

}  // namespace

Picture draw(const DetectionImage& image, const Objects& objects, const Categories& categories,
             bool shows_scores, std::optional<std::int64_t> longest_side) {
  constexpr std::size_t kLongestName = 20;
  Canvas canvas(image, longest_side);
  const auto is_drawn = [](const Object& object) {
    return object.score >= kLeastDrawnScore && !object.is_crowd;
  };
  const auto colour_of = [](std::size_t i) { return kColours[i % kColours.size()]; };
  // The surest come last, and so lie on top.
  for (std::size_t i = objects.size(); i-- > 0;) {
    if (is_drawn(objects[i])) canvas.tint(objects[i].mask, colour_of(i));
  }
  for (std::size_t i = objects.size(); i-- > 0;) {
    if (!is_drawn(objects[i])) continue;
    std::string label = categories[objects[i].category].name.substr(0, kLongestName);
    if (shows_scores) label += fmt::format(" {:.0f}%", 100 * objects[i].score);
    canvas.frame(objects[i].box, colour_of(i), label);
  }
  return canvas.picture();
}

}  // namespace trainer::detection
