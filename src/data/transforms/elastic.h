#pragma once

#include "data/transforms/draws.h"

namespace trainer {

/// A smooth random displacement of each pixel: a cubic B-spline through a coarse grid.
class ElasticField {
 public:
  /// No pixel moves by more than `reach` times the sample's size along an axis.
  ElasticField(const Shape& size, double reach, TransformDraws random);

  /// Where each pixel of a row comes from.
  void operator()(std::int64_t z, std::int64_t y, std::span<Position> sources) const;

 private:
  static constexpr std::size_t kCells = 4, kKnots = kCells + 3;

  struct Support {
    std::size_t first = 0;
    std::array<double, 4> weights{1};
  };
  static Support support_at(std::int64_t index, std::int64_t size);

  std::array<std::vector<Support>, 3> supports_;  ///< For each position along x, y and z.
  std::vector<Position> knots_;                   ///< Row-major, with z in front.
};

}  // namespace trainer
