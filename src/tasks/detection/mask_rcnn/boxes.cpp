#include "tasks/detection/mask_rcnn/boxes.h"

#include <cmath>

#include "graph/operations/neural/regions.h"

namespace trainer::mask_rcnn {
namespace {

/// Rows that hold no box still go through every formula, and must stay finite there.
constexpr float kTiny = 1e-6F;

struct Centred {
  explicit Centred(const Value& boxes)
      : size(clip(size_of(boxes), kTiny)), centre(boxes.columns(0, 2) + size * 0.5F) {}

  Value size, centre;
};

/// The length that each pair shares along x (0) or y (1).
Value shared_length(const Value& a, const Value& b, std::int64_t axis) {
  const auto bound = [&](ScalarOp kind, std::int64_t column) {
    const Value of_b = b.columns(column).turned();
    return apply(kind, a.columns(column), of_b);
  };
  const Value high = bound(ScalarOp::minimum, axis + 2);
  return clip(high - bound(ScalarOp::maximum, axis), 0);
}

}  // namespace

Value lowest_unless(const Value& flag, const Value& x) {
  const Value kept = x * flag;
  return kept + flag.scaled(-kLowest, kLowest);
}

Value size_of(const Value& boxes) { return boxes.columns(2, 2) - boxes.columns(0, 2); }

Value area_of(const Value& boxes) {
  const Value size = size_of(boxes);
  return size.columns(0) * size.columns(1);
}

Value is_at_least(const Value& boxes, float side) {
  const Value enough = size_of(boxes) >= side;
  return enough.columns(0) * enough.columns(1);
}

Value clipped_to(const Value& boxes, const Shape& images) {
  const auto height = static_cast<float>(images[1]);
  const auto width = static_cast<float>(images[2]);
  const Value corner = boxes.beside(constant(boxes.graph(), {4}, {width, height, width, height}));
  return apply(ScalarOp::minimum, clip(boxes, 0), corner);
}

Value overlaps(const Value& a, const Value& b) {
  const Value both = shared_length(a, b, 0) * shared_length(a, b, 1);
  return both / clip(area_of(a) + area_of(b).turned() - both, kTiny);
}

Value BoxCoding::encode(const Value& boxes, const Value& references) const {
  const Centred to(boxes);
  const Centred from(references);
  return joined({(to.centre - from.centre) / from.size * shift_weight,
                 apply(ScalarOp::log, to.size / from.size) * growth_weight},
                2);
}

Value BoxCoding::decode(const Value& changes, const Value& references) const {
  // An untrained network must not overflow the exponential.
  const float most_growth = std::log(1000.0F / 16);
  const Centred from(references);
  const Value centre = changes.columns(0, 2) * (1 / shift_weight) * from.size + from.centre;
  const Value growth = clip(changes.columns(2, 2) * (1 / growth_weight), kLowest, most_growth);
  const Value half = apply(ScalarOp::exp, growth) * from.size * 0.5F;
  return joined({centre - half, centre + half}, 2);
}

Value survivors(const Value& boxes, float overlap) {
  return boxes.beside(non_max_suppression(boxes.graph(), boxes.id(), overlap))
      .reshaped({boxes.batch(), boxes.rows(), 1});
}

}  // namespace trainer::mask_rcnn
