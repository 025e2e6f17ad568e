#pragma once

#include <optional>

#include "plan/fitting.h"
#include "step/step_graphs.h"

namespace trainer {

/// The part of a plan that affects the order of sums. A checkpoint records it.
struct Method {
  std::int64_t micro_batch = 0;
  std::optional<bool> small_workspaces;  ///< Nothing leaves it to the search.
  /// Set on all ranks, where any of them has micro-batches.
  bool counts_first = false;
};

struct PlannedStep {
  StepGraphs graphs;
  Method method;
  PerRegion<std::size_t> bytes;  ///< With all that the planner holds already.
  double seconds = 0;            ///< An estimate.
  std::size_t recomputed_bytes = 0;
};

/// Fits one rank's programs into its memory. A run and `trainer plan` both use it, and the engine
/// allocates what it arrives at. A layout's offsets are ignored where it is called `fields`.
class StepPlanner {
 public:
  using Inference = Graph (StepCompiler::*)(const BatchLayout&, const LocalBatch&) const;

  StepPlanner(StepCompiler compiler, Machine machine, std::size_t limit);

  const StepCompiler& compiler() const { return compiler_; }
  const Machine& machine() const { return machine_; }
  std::size_t limit() const { return limit_; }
  /// The most that each region has been asked to `reserve`.
  const PerRegion<std::size_t>& reserved() const { return reserved_; }
  /// Later plans leave room for this, or share it.
  void reserve(const PerRegion<std::size_t>& bytes);
  std::size_t total(const PerRegion<std::size_t>& bytes) const;
  bool fits(const PlannedStep& step) const { return total(step.bytes) <= limit_; }

  /// For the plans from here on.
  void set_shard(Shard shard) { compiler_.map = MemoryMap(compiler_.spec, shard); }

  /// False where a sample's gradient depends on the rest of the batch.
  bool can_split_batches() const { return can_split_batches_; }

  /// Whether the memory settings permit a method that a checkpoint has recorded.
  bool allows(const Method& method, const LocalBatch& local_batch) const;
  /// What a step's savings are estimated to cost: 0.1 for a tenth more time.
  double slowdown(const PlannedStep& step, const BatchLayout& fields,
                  const LocalBatch& local_batch) const;

  /// The quickest training step that fits.
  std::optional<PlannedStep> choose(const BatchLayout& fields, const LocalBatch& local_batch) const;
  /// The one that needs the least.
  PlannedStep smallest(const BatchLayout& fields, const LocalBatch& local_batch) const;
  /// With no saving that was not asked for, and whether or not it fits.
  PlannedStep plain(const BatchLayout& fields, const LocalBatch& local_batch) const;
  /// By a given method: the quickest that fits, or else the smallest.
  PlannedStep training(const BatchLayout& layout, const LocalBatch& local_batch,
                       const Method& method) const;
  /// The largest local batch up to `most` that fits, with or without savings. Zero if none does.
  std::int64_t largest_local_batch(const BatchLayout& fields, LocalBatch local_batch,
                                   std::int64_t most, bool with_savings) const;

  PlannedStep inference(Inference kind, const BatchLayout& layout,
                        const LocalBatch& local_batch) const;
  PerRegion<std::size_t> least_inference(Inference kind, const BatchLayout& fields,
                                         const LocalBatch& local_batch) const;
  /// The largest local batch up to `local_batch.size` that fits; at least 1.
  std::int64_t inference_batch(Inference kind, const BatchLayout& fields,
                               LocalBatch local_batch) const;

 private:
  enum class Outcome { only_if_it_fits, or_the_smallest };
  std::optional<PlannedStep> fit_step(StepGraphs graphs, const Savings& savings,
                                      Outcome outcome) const;
  std::optional<PlannedStep> attempt(const BatchLayout& fields, const LocalBatch& local_batch,
                                     std::int64_t micro_batch, const Savings& savings,
                                     Outcome outcome = Outcome::only_if_it_fits) const;
  std::optional<PlannedStep> split_evenly(const BatchLayout& fields,
                                          const LocalBatch& local_batch) const;
  std::int64_t forced_micro_batch() const;
  bool may_split() const {
    return can_split_batches_ && compiler_.spec.memory.allows_micro_batches;
  }

  StepCompiler compiler_;
  Machine machine_;
  std::size_t limit_;
  Savings savings_;
  Savings forced_savings_;
  bool can_split_batches_ = true;
  PerRegion<std::size_t> reserved_;
};

/// The largest count up to `most` that works, or zero. Small ones are tried first: they are
/// cheaper to try, and a huge one may not even make a graph.
std::int64_t largest_that(std::int64_t most, const std::function<bool(std::int64_t)>& works);

}  // namespace trainer
