#pragma once

#include <optional>

#include "objective/totals.h"
#include "runtime/run_plan.h"
#include "train/task.h"

namespace trainer {

/// The totals of one pass over the data, on every rank. All ranks call it together, and an error
/// on one becomes a SharedError. Every rank has a local batch of `runner`. `evaluator` may be null.
Totals evaluate_together(Runner& runner, const TaskData& data, const Job& job, Evaluator* evaluator,
                         Session& session);

/// Scores that are NaN or infinite stop nothing, but must not pass in silence.
void note_if_not_finite(const Scores& scores, const Path& data, Log& log);

/// Tells the user when a segmentation output begins to predict nothing but background.
class BackgroundWatch {
 public:
  void observe(const Objective& objective, const Totals& totals, Log& log);

 private:
  Names told_;
};

/// The pass over the held-out data after each epoch, by rank 0 or by all ranks.
class Validation {
 public:
  /// Before training is planned: holds the least that validation needs on this rank.
  static void make_room(StepPlanner& planner, const BatchLayout& fields, std::int64_t samples,
                        int rank, int ranks);

  /// Compiles its programs. All ranks call it together.
  Validation(Engine& engine, StepPlanner& planner, const TaskData& data,
             std::int64_t training_batch);

  struct Hooks {
    Evaluator* evaluator = nullptr;
    std::function<bool()> wants_to_stop;
  };
  /// All ranks call it together. Only rank 0 can rely on the totals and on its evaluator. All get
  /// nothing where one that validates wants to stop.
  std::optional<Totals> run(const Hooks& hooks);

 private:
  const Objective& objective_;
  const TaskData& data_;
  Session& session_;
  World& world_;
  bool is_shared_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace trainer
