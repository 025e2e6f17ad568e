#pragma once

// From the ranks' times to what limits the run, and what would help.

#include <string>

#include "report/summary.h"

namespace trainer {

/// What the advice depends on, beside the times.
struct Circumstances {
  std::int64_t steps = 0;
  bool on_gpus = false;
  std::int64_t batch_size = 1;
  std::int64_t samples = INT64_MAX;  ///< Of the training data.
  std::size_t gradient_bytes = 0;
  bool reduces_through_host = false;
  bool has_wide_floats = false;  ///< Where bf16 could be had.
  bool replays_steps = false;
  bool validates_on_all = false;
  bool split_follows_speed = false;

  /// The host whose CPU ranks have the fewest cores each.
  struct Crowd {
    std::string host;
    int ranks = 1, cores = 1;
  };
  Crowd crowd;

  // Of rank 0's loader.
  std::string file_kind;  ///< Such as "PNG". Empty unless each sample has a file.
  bool has_transforms = false;
  bool fills_cache = false;  ///< This is the first epoch, and later ones will find decoded samples.
  double loader_busy_fraction = 1;  ///< Of its threads' working time, the part on a processor.
  int cores = 1, permitted_cores = 1;
  std::string unbinding;                     ///< The launcher's flag for all cores.
  std::string script_loader, script_advice;  ///< Empty unless a Python script loads the samples.
};

/// Ranks only know how long they waited for the all-reduce, and have that under `communication`.
/// The rank that waited least was the last to come. What the others waited beyond it becomes
/// `straggler`.
void separate_stragglers(std::vector<RankSummary>& ranks);

Verdict find_bottleneck(const std::vector<RankSummary>& ranks, const Circumstances& run);

/// A table with a row for each rank, and the verdict.
Names describe_times(const Summary& summary);

std::string percent(double fraction);

}  // namespace trainer
