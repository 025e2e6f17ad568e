#pragma once

#include <cstdint>
#include <vector>

#include "plan/fitting.h"

namespace trainer {

/// Which samples share a batch norm's statistics. Anything but the default changes the result.
struct BatchNormScope {
  bool is_local = false;   ///< Those of one rank.
  std::int64_t group = 0;  ///< So many in a row, on one rank. Zero for all of them.
};

struct MemorySettings {
  enum class SplitBy { by_devices, measured, equal, given };

  std::vector<std::size_t> limits;  ///< None, one for all ranks, or one for each.
  Savings savings;
  Use sharding = Use::if_needed;  ///< Of the optimizer's state.
  bool allows_micro_batches = true;
  std::int64_t micro_batch = 0;  ///< Zero leaves it to the planner.
  BatchNormScope batch_norm;
  SplitBy split_by = SplitBy::by_devices;
  std::vector<double> given_split;

  bool states_split() const { return split_by == SplitBy::equal || split_by == SplitBy::given; }
  /// SIZE_MAX where none is stated.
  std::size_t limit_for(int rank) const {
    return limits.empty() ? SIZE_MAX : limits[limits.size() == 1 ? 0 : rank];
  }
};

}  // namespace trainer
