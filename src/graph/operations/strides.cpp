#include "graph/operations/strides.h"

#include <algorithm>

#include "base/error.h"

namespace trainer {

Strides Strides::dense(const Shape& shape) {
  Strides strides{Shape(shape.size(), 1)};
  for (std::size_t a = shape.size(); a-- > 1;) strides.steps[a - 1] = strides.steps[a] * shape[a];
  return strides;
}

Strides Strides::repeating(const Shape& shape, std::size_t rank) {
  Strides strides = dense(shape);
  for (std::size_t a = 0; a < shape.size(); ++a) {
    if (shape[a] == 1) strides.steps[a] = 0;
  }
  strides.steps.insert(strides.steps.begin(), rank - shape.size(), 0);
  return strides;
}

StridedLaunch::StridedLaunch(const Shape& shape, const std::vector<Strides>& arrays)
    : arrays_(arrays.size()) {
  // The graph refuses a shape that is too large as soon as its tensor is added.
  if (element_count(shape) == 0 || element_count(shape) > kMaxElements) return;

  struct Axis {
    std::int64_t size;
    Shape steps;  ///< One for each array.
  };
  std::vector<Axis> merged;  // Fastest first.
  for (std::size_t a = shape.size(); a-- > 0;) {
    if (shape[a] == 1) continue;
    Axis axis{shape[a]};
    for (const Strides& array : arrays) axis.steps.push_back(array.steps[a]);
    const auto follows = [&](std::int64_t step, std::int64_t faster) {
      return step == faster * merged.back().size;
    };
    if (!merged.empty() && std::ranges::equal(axis.steps, merged.back().steps, follows)) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty() || merged[0].steps.back() != 1) {
    merged.insert(merged.begin(), {1, Shape(arrays.size(), 1)});
  }

  axes_.count = static_cast<int>(merged.size()) - 1;
  ensure(axes_.count <= kernels::RowAxes::kMost, "a tensor has few axes");
  extent_ = {static_cast<int>(element_count(shape) / merged[0].size),
             static_cast<int>(merged[0].size)};
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays_[i].offset = static_cast<int>(arrays[i].offset);
    arrays_[i].column_stride = static_cast<int>(merged[0].steps[i]);
    for (int a = 0; a < axes_.count; ++a) {
      axes_.sizes[a] = kernels::Divisor(static_cast<int>(merged[a + 1].size));
      arrays_[i].strides[a] = static_cast<int>(merged[a + 1].steps[i]);
    }
  }
}

}  // namespace trainer
