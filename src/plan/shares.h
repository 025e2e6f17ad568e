#pragma once

#include <algorithm>
#include <cstdint>

namespace trainer {

/// A run of consecutive positions.
struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A rank's part of `total` items. Parts differ by at most one, and may be empty.
inline Range share_of(std::int64_t total, int rank, int ranks) {
  const std::int64_t each = total / ranks;
  const std::int64_t extra = total % ranks;
  return {rank * each + std::min<std::int64_t>(rank, extra), each + (rank < extra ? 1 : 0)};
}

}  // namespace trainer
