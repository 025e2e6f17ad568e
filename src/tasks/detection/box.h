#pragma once

#include <algorithm>
#include <cstdint>

namespace trainer::detection {

/// Of an image, in pixels.
struct Size {
  std::int64_t height = 0, width = 0;

  std::int64_t area() const { return height * width; }
  bool operator==(const Size&) const = default;
};

/// In continuous coordinates: the first pixel reaches from 0 to 1.
struct Box {
  double left = 0, top = 0, right = 0, bottom = 0;

  double width() const { return right - left; }
  double height() const { return bottom - top; }
  bool is_empty() const { return !(width() > 0 && height() > 0); }
  double area() const { return is_empty() ? 0 : width() * height(); }

  Box within(const Box& other) const {
    return {std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
            std::min(bottom, other.bottom)};
  }
  Box within(Size image) const {
    return within(Box{0, 0, static_cast<double>(image.width), static_cast<double>(image.height)});
  }
  /// Where it lies once its image has been resized.
  Box resized(Size from, Size to) const {
    const double x = static_cast<double>(to.width) / static_cast<double>(from.width);
    const double y = static_cast<double>(to.height) / static_cast<double>(from.height);
    return {left * x, top * y, right * x, bottom * y};
  }
};

}  // namespace trainer::detection
