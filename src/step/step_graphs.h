#pragma once

#include <vector>

#include "data/loader/batch_layout.h"
#include "graph/graph.h"
#include "plan/batch_split.h"

namespace trainer {

/// One rank's step: a single graph, or a few that run in turn on micro-batches.
struct StepGraphs {
  struct Run {
    std::size_t graph = 0;
    Range rows;  ///< Of the rank's local batch.
    bool reads_batch = true;
  };

  BatchLayout layout;  ///< What a graph finds on the device.
  std::vector<Graph> graphs;
  std::vector<Run> runs;
};

}  // namespace trainer
