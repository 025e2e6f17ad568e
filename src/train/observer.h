#pragma once

#include <memory>

#include "objective/totals.h"
#include "train/task_data.h"

namespace trainer {

class Loop;

/// What the loop is spending its time on.
enum class Activity { training, validation, bookkeeping };

/// A training step that has ended well.
struct StepResult {
  const EpochIterator::Step& step;
  kernels::StepStatus status;
  const float* requests;  ///< What all ranks have asked for with it, added up.
  double seconds;         ///< Since the step before it.

  bool asks_for(kernels::Request request) const { return requests[request] > 0; }
};

/// An epoch with its scores. Only rank 0 can rely on those of validation.
struct EpochResult {
  std::int64_t number = 0;   ///< From 1.
  bool is_whole = true;      ///< The limit on steps has not cut it short.
  double learning_rate = 0;  ///< Of its last step.
  Scores scores;
  Totals totals;                         ///< Of validation, or else of training.
  std::shared_ptr<Evaluator> evaluator;  ///< Null without validation.
  std::vector<Sample> samples;           ///< Of a model that draws some.
  bool is_best = false;                  ///< The callbacks decide that.
};

/// Whatever follows a run: reports, callbacks and checkpoints. Every rank has the same observers in
/// the same order, and each is called on all ranks together. So any but the first three hooks,
/// during which a step may be in flight, may talk to other ranks.
class Observer {
 public:
  virtual ~Observer() = default;

  /// It may make a request, which all ranks then find in that step's result.
  virtual void before_step(Loop& /*loop*/, kernels::StepInput& /*input*/,
                           Timeline::Detail& /*detail*/) {}
  virtual void after_step(Loop& /*loop*/, const StepResult& /*result*/) {}
  /// All ranks must give the same answer.
  virtual bool wants_pause(const Loop& /*loop*/) const { return false; }

  /// Some observer has asked for it, or else the epoch's steps end here, and `goes_on` is false.
  virtual void on_pause(Loop& /*loop*/, bool /*goes_on*/) {}
  virtual void on_activity(Activity /*next*/) {}
  virtual void on_epoch_begin(Loop& /*loop*/) {}
  /// The loop's progress already counts the epoch.
  virtual void on_epoch_end(Loop& /*loop*/, EpochResult& /*epoch*/) {}
  /// The run stops before its end, in a state from which it can be resumed.
  virtual void on_interrupt(Loop& /*loop*/) {}
  virtual void on_end(Loop& /*loop*/) {}
  virtual void on_failure(Loop& /*loop*/, const Error& /*error*/) {}
};

}  // namespace trainer
