#include "tasks/detection/mask_rcnn/sampling.h"

#include <algorithm>
#include <numbers>

#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "tasks/detection/mask_rcnn/boxes.h"

namespace trainer::mask_rcnn {

Value draw_lots(Lowering& lowering, std::int64_t count) {
  Graph& graph = lowering.graph();
  const Shape shape{lowering.input_shape()[0], count, 1};
  if (lowering.training()) return {graph, lowering.noise({shape})};
  // The fractions of the golden ratio's multiples spread evenly.
  const Value multiples =
      Value(graph, iota(graph, count)).reshaped({count, 1}) * (std::numbers::phi_v<float> - 1);
  return {graph, broadcast(graph, (multiples - apply(ScalarOp::floor, multiples)).id(), shape)};
}

Draw draw(const Value& is_positive, const Value& is_negative, const Value& lots, std::int64_t count,
          std::int64_t one_in) {
  // Their columns: the place, whether it is valid, and whether it is positive.
  const auto winners = [&](const Value& flags, std::int64_t most) {
    const Value places = lowest_unless(flags, lots).largest(most);
    return joined({places, flags.at(places), is_positive.at(places) * flags.at(places)}, 2);
  };
  const Value positives = winners(is_positive, std::max<std::int64_t>(count / one_in, 1));
  const Value both = joined({positives, winners(is_negative, count)}, 1);
  // Equal flags keep their order, so this closes the gaps that too few positives have left.
  const Value chosen = both.at(both.columns(1).largest(std::min(count, lots.rows())));
  return {chosen.columns(0), chosen.columns(2), chosen.columns(1), positives.rows()};
}

Value best_matches(const Value& boxes, const Value& objects) {
  return boxes.beside(argmax(boxes.graph(), overlaps(objects, boxes).id(), 1)).turned();
}

}  // namespace trainer::mask_rcnn
