#pragma once

#include "base/config.h"
#include "report/history.h"

namespace trainer {

/// What a run's folder tells. The run may still be going on.
struct RunRecord {
  std::string name, status;
  Config settings;
  History history;
  std::int64_t best_epoch = 0;  ///< That of best.h5. Zero before the first epoch's end.
  std::string monitor;          ///< Empty if it is not known.
  bool higher_is_better = false;

  bool is_finished() const { return status == "finished" || status == "stopped_early"; }
  /// None before the first epoch's end.
  Scores best_scores() const;
};

/// Each path is a run's folder, or a folder of runs.
std::vector<RunRecord> read_runs(const Names& paths);

}  // namespace trainer
