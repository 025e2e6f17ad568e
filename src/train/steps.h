#pragma once

// The three kinds of step, as graphs. Their results are laid out as MemoryMap says.

#include "data/batch_layout.h"
#include "train/memory_map.h"

namespace trainer {

class Device;

struct StepRecipe {
  const Job& job;
  const MemoryMap& map;
  Precision precision;
  Device* device = nullptr;  ///< Where the steps will run. The layers' notes join its notices.

  /// Forward, backward with its buckets, the gate and the update.
  Graph training(const BatchLayout& batch, const BatchShare& share) const;
  /// This rank's totals. Ranks wait for each other only where a score is of the whole batch.
  Graph evaluation(const BatchLayout& batch, const BatchShare& share) const;
  Graph prediction(const BatchLayout& batch, const BatchShare& share) const;
};

}  // namespace trainer
