#pragma once

#include <deque>

#include "device/nvml.h"
#include "report/profile.h"
#include "report/summary.h"
#include "report/trace.h"
#include "train/loop.h"

namespace trainer {

/// Where this rank's time has gone since this launch's first step.
class Accounting : public Observer {
 public:
  Accounting(Loop& loop, bool traces);

  /// Chooses how closely the step is timed, which is the same on all ranks.
  void before_step(Loop& loop, kernels::StepInput& input, Timeline::Detail& detail) override;
  void after_step(Loop& loop, const StepResult& result) override;
  void on_activity(Activity next) override;

  std::int64_t steps() const { return steps_; }
  double wall_seconds() const { return wall_.seconds(); }
  double median_step_seconds() const;

  struct Pace {
    std::int64_t samples = 0;  ///< Of all ranks.
    double seconds = 0;        ///< Of training steps, without validation and saving.

    double since(const Pace& earlier) const {
      return seconds > earlier.seconds
                 ? static_cast<double>(samples - earlier.samples) / (seconds - earlier.seconds)
                 : 0;
    }
  };
  const Pace& pace() const { return pace_; }

  /// Every rank's figures. All ranks call it together.
  std::vector<RankSummary> gather() const;
  const Profile& profile() const { return profile_; }
  bool is_tracing() const { return traces_ && steps_ < Tracer::kSteps; }
  /// The document, on rank 0. All ranks call it together.
  std::string gather_trace() const;

 private:
  void add_spans(const EpochIterator::Step& step);
  void add_to_trace(const EpochIterator::Step& step, const std::vector<Timeline::Span>& spans);

  const Engine& engine_;
  bool traces_;
  Stopwatch wall_, since_activity_, since_nvml_;
  /// For training steps it is `launch`, from which `gather` takes what the device explains.
  Cause cause_ = Cause::checkpoints;
  std::int64_t submitted_ = 0, steps_ = 0, local_samples_ = 0;
  Pace pace_;
  Times seconds_;
  double device_seconds_ = 0, loader_seconds_ = 0;
  double launch_bound_seconds_ = 0;
  double collective_fraction_ = 0;  ///< Of the last step that was timed in full.
  std::size_t launches_ = 0;        ///< In that step.
  Workload workload_;               ///< Of the largest step.
  std::deque<double> recent_steps_;
  Profile profile_;
  Tracer tracer_;
  double traced_until_ = 0;
  std::optional<Nvml> nvml_;
  double nvml_sum_ = 0, nvml_readings_ = 0;
};

}  // namespace trainer
