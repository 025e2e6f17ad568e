#pragma once

// The region proposal network (Ren et al., "Faster R-CNN", 2015).

#include "tasks/detection/mask_rcnn/boxes.h"
#include "tasks/detection/mask_rcnn/network.h"

namespace trainer::mask_rcnn {

inline constexpr BoxCoding kAnchorCoding{1, 1};
inline constexpr BoxCoding kRegionCoding{10, 5};

struct Proposals {
  Value anchors;  ///< (batch, anchors, 4), of all levels.
  Value judged;   ///< (batch, anchors, 5), as Network::judge_anchors gives it.

  // The best of them, changed as judged. No gradient flows through these.
  Value boxes;
  Value is_valid;  ///< NMS may leave fewer than there are rows.
  Value places;    ///< Of the anchor that each one came from.
};

Proposals propose(const Network& network, const Settings& settings, const Shape& images);

}  // namespace trainer::mask_rcnn
