#pragma once

#include "plan/batch_split.h"
#include "step/compiler.h"

namespace trainer {

/// One rank's step: a single graph, or a few that run in turn for phases and micro-batches.
struct StepGraphs {
  struct Run {
    std::size_t graph = 0;
    Range rows;  ///< Of the local batch.
    std::size_t phase = 0;
    bool reads_batch = true;
    std::uint64_t pass = 0;  ///< Counts the phases and their repeats.
  };

  BatchLayout layout;  ///< What a graph finds on the device.
  std::vector<Graph> graphs;
  std::vector<Run> runs;
};

/// A layout for so many samples, behind a step's input.
BatchLayout with_capacity(const BatchLayout& fields, std::int64_t samples);

/// A training step with gradient accumulation over at most `micro_batch` samples at a time. Only a
/// phase's last run talks to other ranks and updates the weights.
///
/// Where a loss divides by a count that depends on the data, such as of pixels that are not
/// ignored, the first micro-batch must already know it. With `counts_first`, earlier runs count.
/// All ranks must agree on that, even those that take their local batch at once.
StepGraphs training_graphs(const StepCompiler& compiler, const BatchLayout& layout,
                           const LocalBatch& local_batch, std::int64_t micro_batch,
                           bool counts_first);

}  // namespace trainer
