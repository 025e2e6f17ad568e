#pragma once

// Ensembles and test-time flips, as one model whose outputs are the means.

#include "model/networks/recipe.h"

namespace trainer {

/// `x * scale + offset` along the last axis. Both are empty where nothing changes.
struct ChannelMap {
  std::vector<float> scale, offset;
};

struct EnsembleMember : NamedNetwork {
  std::vector<ChannelMap> inputs;   ///< From the first member's units to its own.
  std::vector<ChannelMap> outputs;  ///< And back.
};

/// It has the first member's inputs and outputs. Each member meets every combination of flips along
/// `flipped_axes`, whose lowest bit is the width.
Model average_of(std::vector<EnsembleMember> members, unsigned flipped_axes);

}  // namespace trainer
