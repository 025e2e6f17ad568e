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
Range share_of(std::int64_t total, int rank, int ranks);

/// How many samples of a whole batch each rank takes.
using Shares = std::vector<std::int64_t>;

Shares equal_shares(std::int64_t total, int ranks);

/// A rank's part of a batch that may be shorter than the whole. It is never above its share.
Range share_of(std::int64_t total, int rank, const Shares& shares);

/// The shares with which the slowest rank is done soonest, each within its capacity. Nothing,
/// where the capacities do not add up to the total.
std::optional<Shares> shares_by_speed(std::int64_t total, const std::vector<double>& speeds,
                                      const Shares& capacities);

}  // namespace trainer
