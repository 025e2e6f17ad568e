#pragma once

#include "data/sources/source.h"

namespace trainer {

/// Consecutive samples of an array.
struct ArrayRange {
  std::shared_ptr<const Array> array;
  std::int64_t first = 0, count = 0;
};

/// End to end. None is empty, and their samples have this one shape.
std::unique_ptr<Array> join_arrays(std::vector<ArrayRange> ranges, const Shape& sample_shape);

}  // namespace trainer
