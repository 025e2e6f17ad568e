#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/scores.h"
#include "report/history.h"
#include "report/times.h"
#include "runtime/session.h"

namespace trainer {

struct RankSummary : RankInfo {
  std::int64_t samples = 0;
  std::int64_t planned_bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t launches_per_step = 0, bytes_per_step = 0;
  std::int64_t own_launches_per_step = 0, own_bytes_per_step = 0;  ///< Without the libraries'.
  Times seconds;
  double wall_seconds = 0;  ///< Since the first step, by a clock of its own.
  std::optional<double> nvml_busy_fraction;
};

/// Why the run is not faster.
struct Verdict {
  std::optional<Cause> bottleneck;  ///< Nothing, after too few steps.
  Times fractions;                  ///< The mean over the ranks.
  std::string finding, advice;
  double most_gain = 0;  ///< Of the advice, as a factor.
};

/// summary.json
struct Summary {
  std::string status;
  std::string reason;  ///< Of a failure or an interruption.
  std::int64_t steps = 0;
  std::int64_t epochs = 0;
  double samples_per_second = 0;
  double median_step_seconds = 0;
  double start_seconds = 0;  ///< From the program's start to its first step.
  std::string precision;
  Verdict verdict;
  std::vector<RankSummary> ranks;
  struct EpochScores {
    Monitor monitor;  ///< Without a name where the last epoch counts as the best.
    History::Row last, best;
  };
  std::optional<EpochScores> scores;  ///< Nothing before the first epoch's end.
};

std::string to_json(const Summary& summary);
/// Whether the file is the summary of a run that came to its end.
bool is_final_summary(const Path& file);

/// The document of `evaluate --json`.
std::string to_json(std::int64_t samples, const Scores& scores);

}  // namespace trainer
