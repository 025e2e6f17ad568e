#pragma once

#include "runtime/stopping.h"
#include "train/observer.h"
#include "train/preview.h"
#include "train/progress.h"
#include "train/validation.h"

namespace trainer {

struct LoopSettings {
  std::optional<std::int64_t> epochs, max_steps;
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool validates_on_all = false;
  double time_limit = INFINITY;  ///< In seconds.
};

/// Trains epoch after epoch, and validates after each. All else is done by its observers. All ranks
/// make it, and call it, together.
class Loop {
 public:
  /// Plans, compiles and allocates the step. The caller then writes the weights, and any
  /// optimizer state, to the engine.
  Loop(Session& session, const StepSpec& spec, const TrainingData& data,
       const LoopSettings& settings, Progress start);

  /// They are called in this order.
  void observe(std::vector<Observer*> observers) { observers_ = std::move(observers); }

  /// Starts one step, and does what is due after it. False once the run is over.
  bool step();
  /// All remaining steps. It tells the observers how the run has ended.
  ExitCode run();

  /// For an optimizer whose state comes from elsewhere: how many updates it has behind it.
  void set_updates(std::int64_t updates);

  /// `reason` completes "the run is already over: ...".
  void stop_early(std::string reason) { early_end_ = std::move(reason); }
  bool has_stopped_early() const { return early_end_.has_value(); }
  bool is_interrupted() const { return is_interrupted_; }
  /// What ends the run here, if anything but an interruption does.
  std::optional<std::string> reached_end() const;
  bool is_over() const { return is_interrupted_ || reached_end(); }

  const StepSpec& spec() const { return spec_; }
  const MemoryMap& map() const { return map_; }
  const Optimizer& optimizer() const { return spec_.groups[0].optimizer; }
  const TrainingData& data() const { return data_; }
  const LoopSettings& settings() const { return settings_; }
  Session& session() const { return engine_.session(); }
  World& world() const { return session().world(); }
  Engine& engine() { return engine_; }
  Runner& runner() { return *runner_; }
  Stopping& stopping() { return stopping_; }
  Progress& progress() { return progress_; }
  /// Ahead of the progress by the steps in flight.
  std::int64_t started_steps() const { return started_steps_; }
  /// What the plan keeps to on this rank.
  std::size_t memory_limit() const { return memory_limit_; }

 private:
  std::size_t compile();
  std::int64_t steps_left() const;
  void turn_to(Activity activity);
  void begin_epoch();
  double rate_of(std::size_t group, std::int64_t step) const;
  void prepare(std::vector<kernels::StepInput>& inputs, Timeline::Detail& detail);
  void consume(const EpochIterator::Step& step);
  void pause();
  [[noreturn]] void fail(const EpochIterator::Step& step) const;
  bool validate(EpochResult& epoch);
  void end_epoch();
  void interrupt();

  const StepSpec& spec_;
  const TrainingData& data_;
  LoopSettings settings_;
  Progress progress_;
  Engine engine_;
  Stopping stopping_;
  std::size_t memory_limit_ = 0;
  MemoryMap map_;
  std::unique_ptr<Runner> runner_;
  std::optional<Validation> validation_;
  std::optional<Preview> preview_;
  std::vector<Observer*> observers_;

  EpochIterator::Hooks hooks_;
  std::unique_ptr<EpochIterator> batches_;  ///< Null between epochs.
  std::int64_t started_steps_ = 0;
  Activity activity_ = Activity::bookkeeping;
  Stopwatch since_step_;
  std::optional<EpochIterator::Step> fatal_step_;
  std::optional<std::string> early_end_;
  bool owes_scores_;  ///< For the steps that this epoch has behind it.
  bool is_asked_to_stop_ = false, is_interrupted_ = false;
};

}  // namespace trainer
