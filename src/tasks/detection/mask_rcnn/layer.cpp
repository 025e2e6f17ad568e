// MaskRCNN (He et al., 2017): finds objects, and gives each a box, a class and a mask.
//
//   stages      two or more of (batch, height, width, channels), each half as large as the last
//   detections  (batch, detections, 6): x1, y1, x2, y2, score, class from 1. Spare rows are zero
//   masks       (batch, detections, 28, 28): probabilities within each box
//
// Both the losses and the detections are built, and each kind of step prunes what it does not use.

#include <fmt/format.h>

#include "graph/operations/activation.h"
#include "model/layers/common.h"
#include "tasks/detection/mask_rcnn/losses.h"

namespace trainer::mask_rcnn {
namespace {

void require_stages(const Lowering& lowering, const Settings& settings, const TensorIds& stages) {
  const Graph& graph = lowering.graph();
  bool is_pyramid = stages.size() >= 2 && lowering.input_shape().size() == 4;
  for (std::size_t k = 0; is_pyramid && k < stages.size(); ++k) {
    const Shape& shape = graph.shape(stages[k]);
    const auto is_halved = [&](std::size_t axis) {
      return std::abs(graph.shape(stages[k - 1])[axis] - 2 * shape[axis]) <= 1;
    };
    is_pyramid = shape.size() == 4 && (k == 0 || (is_halved(1) && is_halved(2)));
  }
  if (!is_pyramid) {
    refuse_shapes(graph, stages,
                  "two or more stages of a backbone, each half as large as the one before, as a "
                  "ResNet with 'pyramid: true' gives them");
  }
  if (!settings.anchor_sizes.empty() && settings.anchor_sizes.size() != stages.size() + 1) {
    throw InputError(
        fmt::format("has {} for {}.", counted(std::ssize(settings.anchor_sizes), "anchor size"),
                    counted(std::ssize(stages) + 1, "level")),
        "List one for each stage, and one more for the coarsest level.");
  }
}

Value detect(const Settings& settings, const Network& network, const Proposals& proposals,
             const Shape& images) {
  constexpr float kLeastSide = 1e-2F;
  const auto [logits, changes] = network.judge_boxes(proposals.boxes);
  const Value beliefs =
      logits.beside(softmax(logits.graph(), logits.id())).columns(1, settings.classes);
  const Value all = (beliefs * proposals.is_valid).reshaped({changes.batch(), changes.rows(), 1});

  // A candidate is a proposal with one of the classes.
  const auto class_count = static_cast<float>(settings.classes);
  const Value places = all.largest(settings.candidates);
  const Value rows = apply(ScalarOp::floor, (places + 0.5F) * (1 / class_count));
  const Value classes = places - rows * class_count + 1;
  const Value scores = all.at(places);
  const Value boxes =
      clipped_to(kRegionCoding.decode(changes.at(places), proposals.boxes.at(rows)), images);

  // Each class moves to a place of its own, so that it suppresses only itself.
  const Value apart =
      boxes + (classes + -1) * static_cast<float>(std::max(images[1], images[2]) + 1);
  const Value stays = survivors(apart, settings.detection_overlap) * (scores > settings.min_score) *
                      is_at_least(boxes, kLeastSide);
  return (joined({boxes, scores, classes}, 2) * stays).at(stays.largest(settings.detections));
}

Layer mask_rcnn_layer(Arguments& arguments) {
  const Settings settings(arguments);

  return [=](Lowering& lowering, const TensorIds& stages) {
    constexpr std::int64_t kSize = Network::kMaskSize;
    require_stages(lowering, settings, stages);
    const Network network(lowering, settings, stages);
    const Proposals proposals = propose(network, settings, lowering.input_shape());
    lowering.give_losses(losses(lowering, settings, network, proposals));

    const Value found = detect(settings, network, proposals, lowering.input_shape());
    const Value logits = network.draw_masks(found.columns(0, 4), found.columns(5));
    const Value masks = logits.beside(activate(lowering.graph(), logits.id(), ScalarOp::sigmoid));
    return TensorIds{found.id(), masks.reshaped({found.batch(), found.rows(), kSize, kSize}).id()};
  };
}

const LayerRegistration kMaskRCNNLayer({"MaskRCNN"}, mask_rcnn_layer,
                                       {.needs_batch = true, .results = 2}, Arity::any);

}  // namespace
}  // namespace trainer::mask_rcnn
