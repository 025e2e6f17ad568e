#include "tasks/detection/mask_rcnn/losses.h"

#include <algorithm>

#include "graph/operations/neural/loss.h"
#include "graph/operations/neural/regions.h"
#include "graph/operations/rearrange.h"
#include "tasks/detection/mask_rcnn/sampling.h"

namespace trainer::mask_rcnn {
namespace {

struct Objects {
  Value boxes;
  Value classes;  ///< From 1, and 0 in a row that holds no object.
  Value masks;
};

/// Divides by the number of flags that each image has set.
Value fractions_of(const Value& flags) { return flags / clip(flags.sum(1), 1); }

Value weighted_loss(LossKind kind, const Value& logits, const Value& targets,
                    const Value& weights) {
  return logits.beside(
      sum_loss(logits.graph(), kind, logits.id(), {targets.id(), weights.id()}).sum);
}

/// Smooth L1: a parabola near zero, and straight beyond.
Value box_loss(const Value& changes, const Value& wanted, const Value& weights) {
  constexpr float kKnee = 1.0F / 9;
  const Value error = apply(ScalarOp::abs, changes - wanted);
  const Value curved = clip(error, 0, kKnee);
  const Value terms = curved * (error - curved * 0.5F) * (1 / kKnee) * weights;
  return terms.beside(sum_to(terms.graph(), terms.id(), {}));
}

/// Of the proposal network: for its classes, and for its boxes.
TensorIds anchor_losses(const Settings& settings, const Proposals& proposals,
                        const Objects& objects, const Value& lots) {
  const Value overlap = overlaps(objects.boxes, proposals.anchors);
  const Value best = overlap.maximum(1).turned();
  // An object that no anchor fits well still gets those that fit it best.
  const Value is_favourite =
      apply(ScalarOp::equal, overlap, clip(overlap.maximum(2), 1e-6F)).maximum(1).turned();
  const Value is_positive = apply(ScalarOp::maximum, best >= 0.7F, is_favourite);
  const Value is_negative = (best < 0.3F) * (is_positive < 1);
  const Draw drawn = draw(is_positive, is_negative, lots, settings.sampled_anchors, 2);

  const Value anchors = proposals.anchors.at(drawn.places);
  const Value judged = proposals.judged.at(drawn.places);
  const Value matched = objects.boxes.at(best_matches(anchors, objects.boxes));
  const Value weights = fractions_of(drawn.is_valid);
  return {
      weighted_loss(LossKind::binary_crossentropy, judged.columns(0), drawn.is_positive, weights)
          .id(),
      box_loss(judged.columns(1, 4), kAnchorCoding.encode(matched, anchors),
               weights * drawn.is_positive)
          .id()};
}

/// The part of each matched object's mask that lies in its region, from 0 to 1.
Value wanted_masks(const Value& regions, const Value& matches, const Objects& objects) {
  constexpr std::int64_t kSize = Network::kMaskSize;
  const std::int64_t count = regions.batch() * regions.rows();
  const Value boxes = objects.boxes.at(matches);
  const Value corner = boxes.columns(0, 2);
  const Value size = clip(size_of(boxes), 1e-3F);
  const Value within = (regions - joined({corner, corner}, 2)) / joined({size, size}, 2);
  // RoIAlign repeats a map's edge outwards, and beyond its box an object has no mask.
  const Value masks =
      objects.masks.at(matches).reshaped({count, kTargetMaskSize, kTargetMaskSize, 1});
  const TensorId framed = pad(masks.graph(), masks.id(), {0, 1, 1, 0}, {0, 1, 1, 0});
  const Value in_pixels = (within * kTargetMaskSize + 1).reshaped({count, 1, 4});
  const Value sampled =
      masks.beside(roi_align(masks.graph(), {{framed}}, in_pixels.id(), {}, kSize));
  return sampled.reshaped({regions.batch(), regions.rows(), kSize * kSize}) * (1.0F / 255);
}

/// Of the heads: for classes, boxes and masks.
TensorIds region_losses(const Settings& settings, const Network& network,
                        const Proposals& proposals, const Objects& objects, const Value& lots) {
  // The objects join the proposals, so that the heads see some from the first step on.
  const Value all = joined({proposals.boxes, objects.boxes}, 1);
  const Value is_valid = joined({proposals.is_valid, objects.classes > 0}, 1);
  const Value best = overlaps(objects.boxes, all).maximum(1).turned();
  const Draw drawn =
      draw(is_valid * (best >= 0.5F), is_valid * (best < 0.5F), lots, settings.sampled_regions, 4);

  const Value regions = all.at(drawn.places);
  const Value matches = best_matches(regions, objects.boxes);
  const Value classes = objects.classes.at(matches) * drawn.is_positive;
  const Value weights = fractions_of(drawn.is_valid);
  const auto [logits, changes] = network.judge_boxes(regions);
  const Value row =
      regions.beside(iota(regions.graph(), regions.rows())).reshaped({1, regions.rows(), 1});
  const Value of_class =
      changes.at(row * static_cast<float>(settings.classes) + clip(classes + -1, 0));
  const Value wanted = kRegionCoding.encode(objects.boxes.at(matches), regions);
  const Value class_loss =
      weighted_loss(LossKind::categorical_crossentropy, logits, classes, weights);
  const Value change_loss = box_loss(of_class, wanted, weights * drawn.is_positive);

  const std::int64_t mask_rows = std::min(settings.sampled_masks, drawn.most_positives);
  const auto front = [&](const Value& list) {
    return list.beside(slice(list.graph(), list.id(), 1, 0, mask_rows));
  };
  const Value masks = network.draw_masks(front(regions), front(classes));
  const Value mask_targets = wanted_masks(front(regions), front(matches), objects);
  return {class_loss.id(), change_loss.id(),
          weighted_loss(LossKind::binary_crossentropy, masks, mask_targets,
                        fractions_of(front(drawn.is_positive)))
              .id()};
}

}  // namespace

OwnObjective objective_of(const Settings& settings) {
  const std::int64_t rows = settings.max_objects;
  return {
      "instance segmentation",
      settings.classes,
      {{"objects", {rows, 5}}, {"masks", {rows, kTargetMaskSize, kTargetMaskSize}, DataType::u8}},
      {"rpn_class_loss", "rpn_box_loss", "class_loss", "box_loss", "mask_loss"}};
}

TensorIds losses(Lowering& lowering, const Settings& settings, const Network& network,
                 const Proposals& proposals) {
  Graph& graph = lowering.graph();
  const TensorIds targets = lowering.declare_objective(objective_of(settings));
  const Value listed(graph, targets[0]);
  const Objects objects{listed.columns(0, 4), listed.columns(4), {graph, targets[1]}};

  const std::int64_t anchors = proposals.anchors.rows();
  TensorIds sums = anchor_losses(settings, proposals, objects, draw_lots(lowering, anchors));
  // A proposal has its anchor's lot, so rounding that swaps two of them changes no draw.
  const Value lots = joined({draw_lots(lowering, anchors).at(proposals.places),
                             draw_lots(lowering, settings.max_objects)},
                            1);
  const TensorIds of_heads = region_losses(settings, network, proposals, objects, lots);
  sums.insert(sums.end(), of_heads.begin(), of_heads.end());
  return sums;
}

}  // namespace trainer::mask_rcnn
