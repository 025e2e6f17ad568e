#pragma once

#include "graph/graph.h"

namespace trainer {

/// x -> its copy. Begins to move a tensor to or from the host, while later operations run.
struct StartTransfer {
  static constexpr Traits kTraits{.name = "start_transfer"};
};

/// (x, its copy). Later operations may read the copy, and overwrite x.
struct FinishTransfer {
  static constexpr Traits kTraits{.name = "finish_transfer", .has_effect = true};
};

}  // namespace trainer
