#pragma once

#include <optional>

#include "objective/totals.h"
#include "runtime/run_plan.h"
#include "train/task_data.h"

namespace trainer {

/// The totals of all the data, on every rank. All ranks call it together and share the batches, and
/// an error on one becomes a SharedError. They all get nothing if any wants to stop. `evaluator`
/// and `wants_to_stop` may be null.
std::optional<Totals> evaluate_together(Runner& runner, const TaskData& data,
                                        const Objective& objective, Session& session,
                                        Evaluator* evaluator,
                                        const std::function<bool()>& wants_to_stop = {});

/// The objective's scores, and then those of the evaluator, if there is one.
Scores scores_of(const Objective& objective, const Totals& totals, const Evaluator* evaluator,
                 const std::string& prefix = "");

/// Scores that are NaN or infinite stop nothing, but must not pass in silence.
void note_if_not_finite(const Scores& scores, const Path& data, Log& log);

/// Tells the user when a segmentation output begins to predict nothing but background.
class BackgroundWatch {
 public:
  void observe(const Objective& objective, const Totals& totals, Log& log);

 private:
  Names told_;
};

/// The evaluation of the held-out data after each epoch, by rank 0 or by all ranks.
class Validation {
 public:
  /// Before training is planned: holds the least that a member of `group` needs to validate.
  static void make_room(StepPlanner& planner, const BatchLayout& fields, std::int64_t samples,
                        const ProcessGroup& group);

  /// Compiles its programs. All ranks call it together.
  Validation(Engine& engine, StepPlanner& planner, const TaskData& data, bool is_shared,
             std::int64_t training_batch);

  /// All ranks call it together. Only rank 0 can rely on the totals and on its evaluator. All get
  /// nothing where one that validates wants to stop.
  std::optional<Totals> run(Evaluator* evaluator, const std::function<bool()>& wants_to_stop);

 private:
  const Objective& objective_;
  const TaskData& data_;
  Session& session_;
  bool is_shared_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace trainer
