#pragma once

// The parts of Mask R-CNN that have weights. Each may run several times, and shares them.

#include <string>

#include "formula/value.h"
#include "model/lowering.h"
#include "tasks/detection/mask_rcnn/settings.h"

namespace trainer::mask_rcnn {

struct Level {
  Value features;
  std::int64_t stride;  ///< In the image's pixels.
};

class Network {
 public:
  static constexpr std::int64_t kMaskSize = 28;

  /// Builds the feature pyramid (Lin et al., 2017) on the backbone's stages.
  Network(Lowering& lowering, const Settings& settings, const TensorIds& stages);

  /// The finest first. The last is coarser than any stage, and serves only for proposals.
  const std::vector<Level>& levels() const { return levels_; }

  /// (batch, anchors, 5): whether an anchor holds an object, as a logit, and the change to its box.
  Value judge_anchors(const Level& level) const;

  struct Judgement {
    Value logits;   ///< (batch, boxes, 1 + classes), with the background first.
    Value changes;  ///< (batch, boxes * classes, 4)
  };
  Judgement judge_boxes(const Value& boxes) const;

  /// (batch, boxes, 28 * 28) logits, of the class that the column `classes` gives each box.
  Value draw_masks(const Value& boxes, const Value& classes) const;

 private:
  Value pool(const Value& boxes, std::int64_t bins) const;

  Lowering& lowering_;
  const Settings& settings_;
  std::vector<Level> levels_;
};

}  // namespace trainer::mask_rcnn
