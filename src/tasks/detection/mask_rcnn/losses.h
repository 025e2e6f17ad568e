#pragma once

#include "tasks/detection/mask_rcnn/proposals.h"

namespace trainer::mask_rcnn {

/// What the layer needs of the data, and the names of its five losses.
OwnObjective objective_of(const Settings& settings);

/// In the objective's order. Each is a mean within an image, summed over this rank's images. So no
/// image depends on another, and any split into ranks and micro-batches gives the same step.
TensorIds losses(Lowering& lowering, const Settings& settings, const Network& network,
                 const Proposals& proposals);

}  // namespace trainer::mask_rcnn
