#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace trainer {

/// Up to `most` evenly spaced indices below `count`. Already the first few reach across all.
inline std::vector<std::int64_t> spread_over(std::int64_t count, std::int64_t most) {
  constexpr std::int64_t kFirstFew = 8;
  const std::int64_t taken = std::min(count, most), stride = (taken + kFirstFew - 1) / kFirstFew;
  std::vector<std::int64_t> indices;
  for (std::int64_t offset = 0; offset < stride; ++offset) {
    for (std::int64_t i = offset; i < taken; i += stride) indices.push_back(i * count / taken);
  }
  return indices;
}

}  // namespace trainer
