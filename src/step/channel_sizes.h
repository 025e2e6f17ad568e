#pragma once

#include "step/planner.h"

namespace trainer {

/// The bytes of the largest all-reduce on each channel. A channel that a step does not use has
/// none.
struct ChannelSizes {
  std::size_t gradients = 0;
  std::size_t statistics = 0;

  std::size_t used() const { return (gradients > 0 ? 1 : 0) + (statistics > 0 ? 1 : 0); }
};

/// For a step that ranks share: of this kind, or else of training. They are known before any plan.
ChannelSizes channel_sizes(StepCompiler compiler, const BatchLayout& fields,
                           StepPlanner::Inference kind = nullptr);

}  // namespace trainer
