#include "data/transforms/elastic.h"

namespace trainer {

ElasticField::Support ElasticField::support_at(std::int64_t index, std::int64_t size) {
  const double place = (static_cast<double>(index) + 0.5) * kCells / static_cast<double>(size);
  const auto cell = static_cast<std::size_t>(place);
  const double t = place - static_cast<double>(cell), u = 1 - t;
  return {
      cell,
      {u * u * u / 6, (4 + t * t * (3 * t - 6)) / 6, (4 + u * u * (3 * u - 6)) / 6, t * t * t / 6}};
}

ElasticField::ElasticField(const Shape& size, double reach, TransformDraws random)
    : knots_(kKnots * kKnots * (size.size() == 3 ? kKnots : 1)) {
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const std::int64_t extent = size.rbegin()[axis];
    for (std::int64_t i = 0; i < extent; ++i) supports_[axis].push_back(support_at(i, extent));
    const double most = reach * static_cast<double>(extent);
    for (Position& knot : knots_) knot[axis] = random.next({-most, most});
  }
  if (size.size() == 2) supports_[2].emplace_back();
}

void ElasticField::operator()(std::int64_t z, std::int64_t y, std::span<Position> sources) const {
  const Support &slices = supports_[2][z], &rows = supports_[1][y];
  std::array<Position, kKnots> line{};
  for (std::size_t k = 0; k < 16; ++k) {
    const double weight = slices.weights[k / 4] * rows.weights[k % 4];
    if (weight == 0) continue;
    const Position* knots =
        &knots_[((slices.first + k / 4) * kKnots + rows.first + k % 4) * kKnots];
    for (std::size_t i = 0; i < kKnots; ++i) {
      for (std::size_t axis = 0; axis < 3; ++axis) line[i][axis] += weight * knots[i][axis];
    }
  }
  for (std::size_t x = 0; x < sources.size(); ++x) {
    const Support& columns = supports_[0][x];
    Position source{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z)};
    for (std::size_t k = 0; k < 4; ++k) {
      for (std::size_t axis = 0; axis < 3; ++axis) {
        source[axis] += columns.weights[k] * line[columns.first + k][axis];
      }
    }
    sources[x] = source;
  }
}

}  // namespace trainer
