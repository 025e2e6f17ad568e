#include "plan/batch_split.h"

#include <algorithm>
#include <numeric>

namespace trainer {

Range local_range(std::int64_t total, int rank, int ranks) {
  const std::int64_t each = total / ranks;
  const std::int64_t extra = total % ranks;
  return {rank * each + std::min<std::int64_t>(rank, extra), each + (rank < extra ? 1 : 0)};
}

BatchSplit even_split(std::int64_t total, int ranks) {
  BatchSplit local_batches;
  for (int rank = 0; rank < ranks; ++rank) {
    local_batches.push_back(local_range(total, rank, ranks).count);
  }
  return local_batches;
}

Range local_range(std::int64_t total, int rank, const BatchSplit& local_batches) {
  const std::int64_t whole = std::reduce(local_batches.begin(), local_batches.end());
  const auto ranks = static_cast<int>(local_batches.size());
  if (local_batches == even_split(whole, ranks)) return local_range(total, rank, ranks);
  const std::int64_t before = std::reduce(local_batches.begin(), local_batches.begin() + rank);
  const auto scaled = [&](std::int64_t position) { return (position * total + whole - 1) / whole; };
  return {scaled(before), scaled(before + local_batches[rank]) - scaled(before)};
}

std::optional<BatchSplit> split_by_speed(std::int64_t total, const std::vector<double>& speeds,
                                         const BatchSplit& capacities) {
  BatchSplit local_batches(speeds.size());
  const auto done_within = [&](double time) {
    for (std::size_t r = 0; r < local_batches.size(); ++r) {
      local_batches[r] =
          static_cast<std::int64_t>(std::min(speeds[r] * time, static_cast<double>(capacities[r])));
    }
    return std::reduce(local_batches.begin(), local_batches.end());
  };
  double slowest = 1e300;
  for (const double speed : speeds) slowest = speed > 0 ? std::min(slowest, speed) : slowest;
  double enough = static_cast<double>(total + 1) / slowest;
  if (done_within(enough) < total) return std::nullopt;

  double too_short = 0;
  for (int halving = 0; halving < 100; ++halving) {
    const double middle = (too_short + enough) / 2;
    (done_within(middle) < total ? too_short : enough) = middle;
  }
  // Several ranks may finish a sample at that very moment. The later ones give theirs up.
  done_within(too_short);
  const BatchSplit certain = local_batches;
  std::int64_t excess = done_within(enough) - total;
  for (std::size_t r = local_batches.size(); r-- > 0;) {
    const std::int64_t given_up = std::min(excess, local_batches[r] - certain[r]);
    local_batches[r] -= given_up;
    excess -= given_up;
  }
  return local_batches;
}

}  // namespace trainer
