#include "tasks/detection/polygon.h"

#include <cmath>

namespace trainer::detection {
namespace {

constexpr int kFineness = 5;
constexpr int kPixelCentre = kFineness / 2;

/// Negative numbers round towards zero, as in pycocotools.
std::int32_t rounded(double value) { return static_cast<std::int32_t>(std::trunc(value + 0.5)); }

/// Visits the grid's points along an edge, from `from` to `to`. They are the same in either
/// direction.
template <class Visit>
void walk(Corner from, Corner to, const Visit& visit) {
  const bool is_steep = std::abs(to.y - from.y) > std::abs(to.x - from.x);
  const auto along = is_steep ? &Corner::y : &Corner::x;
  const auto across = is_steep ? &Corner::x : &Corner::y;
  const bool is_reversed = from.*along > to.*along;
  if (is_reversed) std::swap(from, to);
  const std::int32_t steps = to.*along - from.*along;
  const double slope = static_cast<double>(to.*across - from.*across) / std::max(steps, 1);
  for (std::int32_t step = 0; step <= steps; ++step) {
    const std::int32_t distance = is_reversed ? steps - step : step;
    Corner point;
    point.*along = from.*along + distance;
    point.*across = rounded(from.*across + slope * distance);
    visit(point);
  }
}

}  // namespace

Corner Corner::nearest(double x, double y) {
  return {rounded(kFineness * x), rounded(kFineness * y)};
}

Mask rasterize(const Polygon& polygon, Size size) {
  // Wherever the outline crosses the centre of a column, a run begins or ends.
  std::vector<std::int64_t> crossings;
  std::optional<Corner> last;
  const auto visit = [&](Corner point) {
    const Corner before = last.value_or(point);
    last = point;
    const std::int64_t x = point.x < before.x ? point.x : point.x - 1;
    if (point.x == before.x || x % kFineness != kPixelCentre || x / kFineness >= size.width) return;
    const std::int64_t y = (std::min(point.y, before.y) + kPixelCentre) / kFineness;
    crossings.push_back(x / kFineness * size.height + std::clamp<std::int64_t>(y, 0, size.height));
  };
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    walk(polygon[i], polygon[(i + 1) % polygon.size()], visit);
  }
  std::ranges::sort(crossings);
  crossings.push_back(size.area());
  Mask mask(size);
  for (std::size_t i = 0; i + 1 < crossings.size(); i += 2) {
    mask.add(crossings[i], crossings[i + 1]);
  }
  return mask;
}

}  // namespace trainer::detection
