#include "plan/shares.h"

#include <algorithm>
#include <numeric>

namespace trainer {

Range share_of(std::int64_t total, int rank, int ranks) {
  const std::int64_t each = total / ranks;
  const std::int64_t extra = total % ranks;
  return {rank * each + std::min<std::int64_t>(rank, extra), each + (rank < extra ? 1 : 0)};
}

Shares equal_shares(std::int64_t total, int ranks) {
  Shares shares;
  for (int rank = 0; rank < ranks; ++rank) shares.push_back(share_of(total, rank, ranks).count);
  return shares;
}

Range share_of(std::int64_t total, int rank, const Shares& shares) {
  const std::int64_t whole = std::reduce(shares.begin(), shares.end());
  const auto ranks = static_cast<int>(shares.size());
  if (shares == equal_shares(whole, ranks)) return share_of(total, rank, ranks);
  const std::int64_t before = std::reduce(shares.begin(), shares.begin() + rank);
  const auto scaled = [&](std::int64_t position) { return (position * total + whole - 1) / whole; };
  return {scaled(before), scaled(before + shares[rank]) - scaled(before)};
}

std::optional<Shares> shares_by_speed(std::int64_t total, const std::vector<double>& speeds,
                                      const Shares& capacities) {
  Shares shares(speeds.size());
  const auto done_within = [&](double time) {
    for (std::size_t r = 0; r < shares.size(); ++r) {
      shares[r] =
          static_cast<std::int64_t>(std::min(speeds[r] * time, static_cast<double>(capacities[r])));
    }
    return std::reduce(shares.begin(), shares.end());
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
  const Shares certain = shares;
  std::int64_t excess = done_within(enough) - total;
  for (std::size_t r = shares.size(); r-- > 0;) {
    const std::int64_t given_up = std::min(excess, shares[r] - certain[r]);
    shares[r] -= given_up;
    excess -= given_up;
  }
  return shares;
}

}  // namespace trainer
