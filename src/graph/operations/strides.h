#pragma once

#include <vector>

#include "graph/operands.h"
#include "graph/tensor.h"

namespace trainer {

/// Where a tensor's elements lie along the axes of some shape.
struct Strides {
  Shape steps;
  std::int64_t offset = 0;

  static Strides dense(const Shape& shape);
  /// Of a dense tensor that is repeated, as NumPy does it, to the rank and sizes of a larger one.
  static Strides repeating(const Shape& shape, std::size_t rank);
};

/// A launch over a shape, in as few axes as its arrays allow. The last array's columns are
/// adjacent.
class StridedLaunch {
 public:
  StridedLaunch(const Shape& shape, const std::vector<Strides>& arrays);

  kernels::Extent extent() const { return extent_; }
  const kernels::RowAxes& axes() const { return axes_; }
  kernels::Strided array(std::size_t index, kernels::Values values) const {
    kernels::Strided strided = arrays_[index];
    strided.values = values;
    return strided;
  }

 private:
  kernels::Extent extent_{0, 1};
  kernels::RowAxes axes_;
  std::vector<kernels::Strided> arrays_;
};

}  // namespace trainer
