#include "data/transforms/value_range.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trainer {
namespace {

Interval in_order(double a, double b) { return {std::min(a, b), std::max(a, b)}; }

/// Over all channels.
Interval prepared(const Interval& stored, const Description& input) {
  const Interval scaled = in_order(stored.low * input.scale, stored.high * input.scale);
  if (!input.is_standardized()) return scaled;
  Interval all{INFINITY, -INFINITY};
  for (std::size_t c = 0; c < input.mean.size(); ++c) {
    all.low = std::min(all.low, (scaled.low - input.mean[c]) / input.deviation[c]);
    all.high = std::max(all.high, (scaled.high - input.mean[c]) / input.deviation[c]);
  }
  return all;
}

void require_fitting_range(const Transform& transform, const Interval& seen,
                           const Interval& whole) {
  const Interval range = in_order(transform.value_range.low, transform.value_range.high);
  const double width = whole.high - whole.low;
  const bool clips = seen.low < range.low - width / 20 || seen.high > range.high + width / 20;
  const bool is_brightness = transform.kind == Transform::Kind::brightness;
  const bool drowns = is_brightness && width > 0 && range.high - range.low > 100 * width;
  if (!clips && !drowns) return;
  throw InputError(
      fmt::format("{}: {}'s value_range {} of the values that it meets, which would {}.",
                  transform.place, transform.name,
                  clips ? "leaves out some" : "is more than 100 times that",
                  clips ? "be clipped" : "drown in the change"),
      "Leave value_range out, and it follows the data. In a Keras file, 'replace' can put such a "
      "layer in its place.");
}

}  // namespace

Transforms fit_value_ranges(Transforms transforms, const Description& input, const Interval& seen,
                            bool are_prepared) {
  if (!input.range) return transforms;
  const Interval whole = are_prepared ? prepared(*input.range, input) : *input.range;
  for (Transform& transform : transforms) {
    if (transform.moves_pixels()) continue;
    if (transform.clipping == Transform::Clipping::always) {
      require_fitting_range(transform, are_prepared ? prepared(seen, input) : seen, whole);
      continue;
    }
    transform.value_range = whole;
    // Only a photograph has a white that nothing is brighter than.
    if (whole.low != 0 || whole.high != 255) transform.clipping = Transform::Clipping::never;
  }
  return transforms;
}

}  // namespace trainer
