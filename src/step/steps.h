#pragma once

// The three kinds of step, as graphs. Their results are laid out as MemoryMap says.

#include "data/loader/batch_layout.h"
#include "graph/fusion.h"
#include "step/memory_map.h"

namespace trainer {

class Device;

/// Where a graph stands among those of one step.
struct MicroBatch {
  bool is_first = true;
  bool is_last = true;
  bool is_counted = false;  ///< Earlier graphs have counted the loss terms of the whole batch.
};

/// An evaluation also gives the first output of some samples, for the report: of all, unless each
/// is large. They follow the totals. For a task with scores of its own it gives all outputs of all
/// samples there, as a prediction does.
std::int64_t shown_rows(const Shape& output, std::int64_t samples);
Location shown_outputs_at(const Objective& objective);

/// Tiles come without targets. Their evaluation gives the sum of the penalties, and then this.
inline constexpr Location kTileOutputs{Region::results, kAlignment};

/// What a batch of that layout, in the input region, holds for each output.
std::vector<Truth> truths_in(Graph& graph, const BatchLayout& batch, std::int64_t samples);

struct StepRecipe {
  const Job& job;
  const MemoryMap& map;
  Precision precision;
  Device* device = nullptr;  ///< Where the steps will run. The layers' notes join its notices.
  bool on_gpu = false;
  BatchNormScope batch_norm;
  FusionTarget fusion;  ///< Where there is no device to ask.

  /// Forward, backward with its buckets, the finite check and the update.
  /// Before the last micro-batch, it only adds to the gradients and the totals.
  Graph training(const BatchLayout& batch, const LocalBatch& local_batch,
                 MicroBatch place = {}) const;
  /// This rank's totals. Ranks wait for each other only where a score is of the whole batch.
  Graph evaluation(const BatchLayout& batch, const LocalBatch& local_batch) const;
  Graph prediction(const BatchLayout& batch, const LocalBatch& local_batch) const;

  // Some losses divide by a count that only the data knows. Micro-batches need it beforehand.
  std::size_t data_dependent_counts(const BatchLayout& batch) const;
  Graph counting(const BatchLayout& batch, const LocalBatch& local_batch, MicroBatch place) const;
  Graph reducing_counts(std::size_t counts) const;
};

}  // namespace trainer
