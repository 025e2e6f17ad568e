#pragma once

#include <functional>

#include "train/step_planner.h"

namespace trainer {

/// Puts a question to every rank's planner, and returns the answers by rank. In a run each rank
/// answers for itself; `trainer plan` answers for all.
using Question = std::function<double(const StepPlanner&, int rank)>;
using Poll = std::function<std::vector<double>(const Question&)>;

struct SharingProblem {
  const MemorySettings& settings;
  const BatchLayout& fields;
  std::int64_t batch_size;
  int ranks;
  Poll poll;
};

/// Refuses a list of limits or shares that does not have one entry for each rank.
void require_entries_for(const MemorySettings& settings, int ranks);

/// The shares that the settings ask for, or else equal ones.
Shares stated_shares(const SharingProblem& problem);

/// For unlike ranks: by their speeds, as far as their memory allows. `speeds` may be in any unit.
Shares balance_shares(const SharingProblem& problem, const std::vector<double>& speeds);

}  // namespace trainer
