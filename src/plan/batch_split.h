#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trainer {

/// A run of consecutive positions.
struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A rank's part of `total` items. Parts differ by at most one, and may be empty.
Range local_range(std::int64_t total, int rank, int ranks);

/// How many samples of a whole batch each rank takes.
using BatchSplit = std::vector<std::int64_t>;

BatchSplit even_split(std::int64_t total, int ranks);

/// A rank's part of a batch that may be shorter than the whole. It is never above its local batch.
Range local_range(std::int64_t total, int rank, const BatchSplit& local_batches);

/// The split with which the slowest rank is done soonest, each within its capacity. Nothing,
/// where the capacities do not add up to the total.
std::optional<BatchSplit> split_by_speed(std::int64_t total, const std::vector<double>& speeds,
                                         const BatchSplit& capacities);

}  // namespace trainer
