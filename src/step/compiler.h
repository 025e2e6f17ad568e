#pragma once

// From a step's description to graphs. Their results are laid out as MemoryMap says.

#include "base/precision.h"
#include "data/loader/batch_layout.h"
#include "graph/fusion.h"
#include "step/memory_map.h"

namespace trainer {

class Device;

/// Where a graph stands among those of one step.
struct Stage {
  std::size_t phase = 0;
  bool is_first = true, is_last = true;  ///< Of the phase's micro-batches.
  bool is_counted = false;  ///< Earlier graphs have counted the loss terms of the whole batch.
};

/// For the report, an evaluation also gives the first output: of all samples, unless each is large.
/// That follows the totals. With `evaluates_on_host`, all outputs of all samples follow them.
std::int64_t shown_rows(const Shape& output, std::int64_t samples);
Location shown_outputs_at(const Objective& objective);
/// Tiles come without targets. Their evaluation gives the sum of the penalties, and then this.
inline constexpr Location kTileOutputs{Region::results, kAlignment};

/// What a batch of that layout, in the input region, holds for each output.
std::vector<Truth> truths_in(Graph& graph, const BatchLayout& batch, std::int64_t samples);

/// Builds a step's graphs for one kind of device.
struct StepCompiler {
  const StepSpec& spec;
  Precision precision = Precision::fp32;
  Device* device = nullptr;  ///< Where the steps will run. The layers' notes join its notices.
  Abilities abilities;
  FusionTarget fusion;  ///< Where there is no device to ask.
  BatchNormScope batch_norm = spec.memory.batch_norm;
  MemoryMap map{spec};

  /// One phase: forward, backward with its all-reduces, the finite check and the update. Before the
  /// last micro-batch, it only accumulates the gradients and the totals.
  Graph training(const BatchLayout& batch, const LocalBatch& local_batch, Stage stage = {}) const;
  /// This rank's totals. Ranks wait for each other only where a score is of the whole batch.
  Graph evaluation(const BatchLayout& batch, const LocalBatch& local_batch) const;
  /// The outputs, or the samples of a model that draws some.
  Graph prediction(const BatchLayout& batch, const LocalBatch& local_batch) const;
  Shape sample_shape(const BatchLayout& batch) const;

  // Some losses divide by a count that only the data knows. Micro-batches need it beforehand.
  std::size_t data_dependent_counts(const BatchLayout& batch, std::size_t phase) const;
  Graph counting(const BatchLayout& batch, const LocalBatch& local_batch, Stage stage) const;
  Graph reducing_counts(std::size_t counts, std::size_t phase) const;
};

}  // namespace trainer
