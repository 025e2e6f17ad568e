#pragma once

#include <functional>

#include "base/log.h"
#include "comm/world.h"
#include "tasks/task.h"

namespace trainer {

/// Opens training data as the job would, but with this --split-by, and on this rank alone.
using ReopenData = std::function<Population(const Path& path, const std::string& split_by)>;

/// What a released checkpoint has trained on, and those that it started from. Their splits are
/// drawn again from their settings: on the job's `data` if that is the same, else on theirs if it
/// is still there. `reopen` may be empty.
Exposures released_exposures(const Path& checkpoint, const DataSettings& settings,
                             const Population& data, const ReopenData& reopen);

/// Keeps validation apart from all that the model trains on, in this run or in an earlier one. Rank
/// 0 looks at the samples and decides. All ranks call these together.
class Splitter {
 public:
  Splitter(const TaskSpec& spec, World& world, Log& log) : spec_(spec), world_(world), log_(log) {}

  /// Splits the training data as the job asks. Nothing if it asks for no split.
  std::optional<Division> divide(Population data, const ReopenData& reopen = {});
  /// Then, for --validation: refuses training samples, and returns the positions of stray copies
  /// that are to be left out.
  std::vector<std::int64_t> screen(Population validation);

  /// On rank 0: what the run's checkpoints say that the model has trained on.
  Exposures exposures() &&;
  /// Lines for the summary of the validation data.
  const Names& remarks() const { return remarks_; }

 private:
  void watch(Population& data) const;
  void recall(const ReopenData& reopen);
  std::string carry(const Division& drawn, const Selection::Split& split);
  std::vector<std::int64_t> files_on_both_sides(const Selection& validation);
  std::vector<std::int64_t> copies_on_both_sides(const Selection& validation);
  std::vector<std::int64_t> copies_in(const Population& validation);
  bool is_resumed() const { return earlier_run_ && earlier_run_->is_resumed; }
  void refuse_shared(const std::string& cause) const;
  std::vector<std::int64_t> decide(const std::function<std::vector<std::int64_t>()>& on_root);

  TaskSpec spec_;
  World& world_;
  Log& log_;
  Population data_;
  Selection training_{0};

  // On rank 0.
  std::optional<EarlierRun> earlier_run_;
  Exposures earlier_;
  Exposure own_;
  Census census_;  ///< Of the training samples.
  Names remarks_;
};

}  // namespace trainer
