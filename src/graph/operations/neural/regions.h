#pragma once

// Operations on boxes, which are fp32 (batch, boxes, 4): x1, y1, x2, y2. They get no gradient.

#include <vector>

#include "graph/graph.h"

namespace trainer {

/// boxes -> (kept, the bits of all pairs, the bits of the kept)
struct NonMaxSuppression {
  static constexpr Traits kTraits{.name = "non_max_suppression", .gradient_outputs = 0};
  float threshold;

  void launch(const Operands& io, kernels::Launcher& launcher) const;
};

/// (feature maps..., boxes, levels if there are several maps) -> y
struct RoiAlign {
  static constexpr Traits kTraits{.name = "roi_align"};
  struct Level {
    int height, width;
    float scale;  ///< From the boxes' units to its pixels.
  };
  std::vector<Level> levels;
  int boxes, bins;

  void launch(const Operands& io, kernels::Launcher& launcher) const;
  void differentiate(Backward& backward) const;
};

/// Greedy non-maximum suppression of boxes that come best first. Gives (batch, boxes): 0 where a
/// kept box before it overlaps it by more than `threshold`, as intersection over union, and else 1.
TensorId non_max_suppression(Graph& graph, TensorId boxes, float threshold);

struct FeatureMap {
  TensorId values;  ///< (batch, height, width, channels)
  float scale = 1;
};

/// Gives (batch * boxes, bins, bins, channels). `levels` (batch, boxes) says which map each box
/// reads; it is null for a single one. As torchvision's, with `aligned` and a sampling ratio of 2.
TensorId roi_align(Graph& graph, const std::vector<FeatureMap>& maps, TensorId boxes,
                   TensorId levels, std::int64_t bins);

}  // namespace trainer
