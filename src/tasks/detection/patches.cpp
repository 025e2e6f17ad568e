#include "tasks/detection/patches.h"

#include <cmath>

namespace trainer::detection {
namespace {

/// Calls `use(cell, fraction)` for each of `side` cells that a stretch reaches into.
template <class Use>
void for_each_cell(double from, double to, std::int64_t side, const Use& use) {
  from = std::max(from, 0.0);
  to = std::min(to, static_cast<double>(side));
  for (double cell = std::floor(from); cell < to; ++cell) {
    use(static_cast<std::int64_t>(cell), std::min(cell + 1, to) - std::max(cell, from));
  }
}

/// One axis of a patch with a border of one empty cell, stretched over whole pixels.
class Stretch {
 public:
  Stretch(float low, float high, std::int64_t side) : side_(side) {
    const auto growth = static_cast<float>(static_cast<double>(side + 2) / side);
    const float centre = (high + low) / 2, half = (high - low) / 2 * growth;
    first = static_cast<std::int64_t>(centre - half);
    end = std::max(static_cast<std::int64_t>(centre + half), first) + 1;
  }

  /// Between the values that `at` gives for the cells round a pixel.
  template <class At>
  float interpolate(std::int64_t pixel, const At& at) const {
    const float step = static_cast<float>(side_ + 2) / static_cast<float>(end - first);
    const float place = std::max(step * (static_cast<float>(pixel - first) + 0.5F) - 0.5F, 0.0F);
    const auto bordered = static_cast<std::int64_t>(place);
    const float fraction = place - static_cast<float>(bordered);
    const auto value = [&](std::int64_t cell) { return cell >= 0 && cell < side_ ? at(cell) : 0; };
    return (1 - fraction) * value(bordered - 1) + fraction * value(bordered);
  }

  std::int64_t first, end;

 private:
  std::int64_t side_;
};

}  // namespace

void cut_patch(const Mask& mask, const Box& box, Flips flips, std::int64_t side,
               std::uint8_t* patch) {
  const double across = static_cast<double>(side) / box.width();
  const double down = static_cast<double>(side) / box.height();
  std::vector<double> cover(side * side);
  mask.for_each_stroke([&](double x, double top, double bottom) {
    const auto fill_row = [&](std::int64_t row, double height) {
      for_each_cell(
          (x - box.left) * across, (x + 1 - box.left) * across, side,
          [&](std::int64_t column, double width) { cover[row * side + column] += height * width; });
    };
    for_each_cell((top - box.top) * down, (bottom - box.top) * down, side, fill_row);
  });
  for (std::int64_t y = 0; y < side; ++y) {
    const double* row = &cover[(flips.vertical ? side - 1 - y : y) * side];
    for (std::int64_t x = 0; x < side; ++x) {
      *patch++ =
          static_cast<std::uint8_t>(std::lround(255 * row[flips.horizontal ? side - 1 - x : x]));
    }
  }
}

Mask paste_patch(std::span<const float> patch, const Box& box, Size image) {
  const std::int64_t side = std::lround(std::sqrt(patch.size()));
  const Stretch across(static_cast<float>(box.left), static_cast<float>(box.right), side);
  const Stretch down(static_cast<float>(box.top), static_cast<float>(box.bottom), side);
  const std::int64_t right = std::min(across.end, image.width);
  const std::int64_t bottom = std::min(down.end, image.height);
  Mask mask(image);
  std::vector<float> column(side);
  for (std::int64_t x = std::max<std::int64_t>(across.first, 0); x < right; ++x) {
    for (std::int64_t row = 0; row < side; ++row) {
      column[row] = across.interpolate(x, [&](std::int64_t i) { return patch[row * side + i]; });
    }
    for (std::int64_t y = std::max<std::int64_t>(down.first, 0); y < bottom; ++y) {
      if (down.interpolate(y, [&](std::int64_t row) { return column[row]; }) > 0.5F) {
        mask.add(x * image.height + y, x * image.height + y + 1);
      }
    }
  }
  return mask;
}

}  // namespace trainer::detection
