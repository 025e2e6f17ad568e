#include "tasks/detection/mask_rcnn/proposals.h"

#include <algorithm>
#include <cmath>

#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer::mask_rcnn {
namespace {

/// A box of each aspect ratio round each pixel of the level.
Value anchors_of(const Level& level, float size, const std::vector<float>& ratios) {
  Graph& graph = level.features.graph();
  const Shape& shape = level.features.shape();
  std::vector<float> corners;
  for (const float ratio : ratios) {
    // In whole pixels, anchors that fit an object equally well tie exactly.
    const float across = std::max(std::nearbyint(size / std::sqrt(ratio) / 2), 1.0F);
    const float down = std::max(std::nearbyint(size * std::sqrt(ratio) / 2), 1.0F);
    corners.insert(corners.end(), {-across, -down, across, down});
  }
  const auto stride = static_cast<float>(level.stride);
  const auto steps = [&](const Shape& along, const std::vector<float>& step) {
    return Value(graph, iota(graph, along[0])).reshaped(along) *
           Value(graph, constant(graph, {4}, step));
  };
  const Value grid = Value(graph, constant(graph, {std::ssize(ratios), 4}, corners)) +
                     steps({shape[2], 1, 1}, {stride, 0, stride, 0}) +
                     steps({shape[1], 1, 1, 1}, {0, stride, 0, stride});
  const std::int64_t count = shape[1] * shape[2] * std::ssize(ratios);
  return grid.beside(broadcast(graph, grid.reshaped({1, count, 4}).id(), {shape[0], count, 4}));
}

}  // namespace

Proposals propose(const Network& network, const Settings& settings, const Shape& images) {
  constexpr float kLeastSide = 1e-3F;
  std::vector<Value> anchors, judged;
  std::vector<Value> candidates;  // Their columns: the box, the score and the place.
  std::int64_t first = 0;
  for (const Level& level : network.levels()) {
    const float size = settings.anchor_sizes.empty() ? 8 * static_cast<float>(level.stride)
                                                     : settings.anchor_sizes[anchors.size()];
    anchors.push_back(anchors_of(level, size, settings.aspect_ratios));
    judged.push_back(network.judge_anchors(level));

    const Value all = judged.back().map(stop_gradient);
    const Value places = all.columns(0).largest(settings.candidates);
    const Value best = all.at(places);
    const Value boxes =
        clipped_to(kAnchorCoding.decode(best.columns(1, 4), anchors.back().at(places)), images);
    const Value stays =
        survivors(boxes, settings.proposal_overlap) * is_at_least(boxes, kLeastSide);
    candidates.push_back(joined(
        {boxes, lowest_unless(stays, best.columns(0)), places + static_cast<float>(first)}, 2));
    first += all.rows();
  }
  const Value all = joined(candidates, 1);
  const Value best = all.at(all.columns(4).largest(settings.proposals));
  return {joined(anchors, 1), joined(judged, 1), best.columns(0, 4), best.columns(4) > kLowest / 2,
          best.columns(5)};
}

}  // namespace trainer::mask_rcnn
