#pragma once

#include <functional>

#include "step/planner.h"

namespace trainer {

/// Puts a question to every rank's planner, and returns the answers by rank. In a run each rank
/// answers for itself; `trainer plan` answers for all.
using Question = std::function<double(const StepPlanner&, int rank)>;
using Poll = std::function<std::vector<double>(const Question&)>;

struct SplitProblem {
  const MemorySettings& settings;
  const BatchLayout& fields;
  std::int64_t batch_size;
  int ranks;
  Poll poll;
};

/// Refuses a list of limits or local batches that does not have one entry for each rank.
void require_entries_for(const MemorySettings& settings, int ranks);

/// The local batches that the settings ask for, or else equal ones.
BatchSplit stated_split(const SplitProblem& problem);

/// False for one rank, and for an optimizer without a state.
bool can_shard(const StepSpec& spec, int ranks);

/// Whether sharding the optimizer's state spares some rank a costlier saving, or a refusal. The
/// planners have no shard yet.
bool gains_from_sharding(const SplitProblem& problem);

/// For unlike ranks: by their speeds, as far as their memory allows. `speeds` may be in any unit.
BatchSplit balance_split(const SplitProblem& problem, const std::vector<double>& speeds);

}  // namespace trainer
