#include "data/transforms/augment.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/shapes.h"
#include "kernels/philox.h"

namespace trainer {
namespace {

using Kind = Transform::Kind;

/// One transform's draws: a uniform number for each axis.
class TransformDraws {
 public:
  TransformDraws(const Draws& draws, std::uint32_t step)
      : bits_(kernels::philox(draws.seed, {{static_cast<std::uint32_t>(draws.sample),
                                            static_cast<std::uint32_t>(draws.epoch),
                                            draws.list << 16U | step, kernels::augmentation}})) {}

  double within(const Interval& range, std::size_t axis = 0) const {
    return range.low + (range.high - range.low) * kernels::to_uniform(bits_.word[axis]);
  }
  /// From 0 to `room`, which is negative for an image that is smaller than its crop.
  std::int64_t offset(std::int64_t room, std::size_t axis) const {
    const std::int64_t distance = bits_.word[axis] % (std::abs(room) + 1);
    return room < 0 ? -distance : distance;
  }

 private:
  kernels::Words bits_;
};

Warp rotation(double turns, const Shape& size) {
  const double cos = std::cos(2 * std::numbers::pi * turns);
  const double sin = std::sin(2 * std::numbers::pi * turns);
  const double y = static_cast<double>(size.end()[-2] - 1) / 2;
  const double x = static_cast<double>(size.back() - 1) / 2;
  return {.y = {cos, sin, y - cos * y - sin * x}, .x = {-sin, cos, x + sin * y - cos * x}};
}

Warp along_axis(const Transform& transform, const TransformDraws& random, std::size_t axis,
                std::int64_t size) {
  if (!transform.size.empty()) {
    if (axis >= transform.size.size()) return {};
    const std::int64_t room = size - transform.size.rbegin()[axis];
    std::int64_t start = transform.kind == Kind::center_crop ? room / 2 : random.offset(room, axis);
    if (transform.kind == Kind::shift) start -= room / 2;
    return Warp::along(axis, 1, static_cast<double>(start));
  }
  // Without a factor of its own, the width zooms with the height.
  const bool follows = transform.kind == Kind::zoom && axis == 0 && !transform.factors[0];
  const std::size_t drawn_for = follows ? 1 : axis;
  if (!transform.factors[drawn_for]) return {};
  const double factor = random.within(*transform.factors[drawn_for], drawn_for);
  const auto last = static_cast<double>(size - 1);
  if (transform.kind == Kind::zoom) return Warp::along(axis, 1 + factor, -factor * last / 2);
  if (transform.kind == Kind::translation) return Warp::along(axis, 1, -factor * (last + 1));
  return factor < 0 ? Warp::along(axis, -1, last) : Warp{};
}

Warp draw_warp(const Transform& transform, const TransformDraws& random, const Shape& size) {
  if (transform.kind == Kind::rotation) return rotation(random.within(*transform.factors[0]), size);
  Warp map;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    map = map.then(along_axis(transform, random, axis, size.rbegin()[axis]));
  }
  return map;
}

/// Of every `step`-th value, but for the missing ones.
template <class Value>
double mean_of(std::span<Value> values, std::size_t step) {
  double sum = 0;
  std::size_t count = 0;
  for (std::size_t i = 0; i < values.size(); i += step) {
    if (sizeof(Value) > 1 && std::isnan(values[i])) continue;
    sum += values[i];
    ++count;
  }
  return sum / static_cast<double>(count);
}

template <class Value>
void recolour(std::span<Value> values, std::size_t channels, const Transform& transform,
              double factor) {
  const Interval& range = transform.value_range;
  auto low = static_cast<float>(std::min(range.low, range.high));
  auto high = static_cast<float>(std::max(range.low, range.high));
  const auto is_outside = [&](float value) { return value < low || value > high; };
  if (sizeof(Value) > 1 && transform.clipping != Transform::Clipping::always &&
      (transform.clipping == Transform::Clipping::never ||
       std::ranges::any_of(values, is_outside))) {
    low = -INFINITY;
    high = INFINITY;
  }
  const auto gain = static_cast<float>(transform.kind == Kind::contrast ? 1 + factor : 1);
  const float rounding = sizeof(Value) == 1 ? 0.5F : 0;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    double lift = factor * (range.high - range.low);
    if (transform.kind == Kind::contrast) {
      lift = -factor * mean_of(values.subspan(channel), channels);
    }
    for (std::size_t i = channel; i < values.size(); i += channels) {
      const float value = values[i] * gain + static_cast<float>(lift);
      values[i] = static_cast<Value>(std::clamp(value, low, high) + rounding);
    }
  }
}

void recolour(Sample& sample, const Transform& transform, const TransformDraws& random) {
  const double factor = random.within(*transform.factors[0]);
  if (sample.holds_bytes()) {
    recolour(sample.values<std::uint8_t>(), sample.shape().back(), transform, factor);
  } else {
    recolour(sample.values<float>(), sample.shape().back(), transform, factor);
  }
}

bool can_join(const Transform& first, const Transform& second) {
  return second.moves_pixels() && first.size.empty() && second.size.empty() &&
         first.sampling == second.sampling;
}

/// What one transform does to one sample.
struct AugmentStage {
  std::optional<Warp> map;  ///< None for a change of colour, or a move that the next completes.
  Shape size_before;
  Patch wanted;  ///< Of its result, by the stages after it.
};

/// Whether a value's new colour depends on the others.
bool needs_whole_sample(const Transform& transform, Subject subject) {
  if (subject != Subject::input || transform.moves_pixels()) return false;
  return transform.kind == Kind::contrast || transform.clipping == Transform::Clipping::if_within;
}

/// Draws the moves from first to last, and then follows the result back to `source`.
std::vector<AugmentStage> stages_of(Shape size, const Transforms& transforms, const Draws& draws,
                                    Subject subject, Patch& source) {
  std::vector<AugmentStage> stages(transforms.size());
  Warp pending;
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    const Transform& transform = transforms[step];
    stages[step].size_before = size;
    if (!transform.moves_pixels()) continue;
    pending = pending.then(draw_warp(transform, TransformDraws(draws, step), size));
    if (step + 1 < transforms.size() && can_join(transform, transforms[step + 1])) continue;
    stages[step].map = std::exchange(pending, {});
    if (transform.is_crop()) size = with_trailing(size, transform.size);
  }
  source = Patch::all_of(size);
  for (std::size_t step = stages.size(); step-- > 0;) {
    AugmentStage& stage = stages[step];
    const Transform& transform = transforms[step];
    stage.wanted = source;
    if (needs_whole_sample(transform, subject)) source = Patch::all_of(stage.size_before);
    if (!stage.map || (source.is_all() && !transform.is_crop())) continue;
    source = source_of(stage.wanted, stage.map.value(), stage.size_before, transform.sampling.fill);
  }
  return stages;
}

}  // namespace

Patch patch_for(const Shape& size, const Transforms& transforms, const Draws& draws,
                Subject subject) {
  Patch source;
  stages_of(size, transforms, draws, subject, source);
  return source;
}

void augment(Scratch& scratch, const Transforms& transforms, const Draws& draws, Subject subject) {
  if (transforms.empty()) return;
  augment_patch(scratch, Patch::all_of(without_last(scratch.sample.shape())), transforms, draws,
                subject);
}

void augment_patch(Scratch& scratch, Patch held, const Transforms& transforms, const Draws& draws,
                   Subject subject) {
  Patch source;
  std::vector<AugmentStage> stages = stages_of(held.whole, transforms, draws, subject, source);
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    const Transform& transform = transforms[step];
    if (subject != Subject::mask && !transform.keeps_bytes()) scratch.convert_to_floats();
    if (!transform.moves_pixels() && subject == Subject::input) {
      recolour(scratch.sample, transform, TransformDraws(draws, step));
    }
    AugmentStage& stage = stages[step];
    if (!stage.map) continue;
    warp_patch(
        scratch.sample, held, *stage.map, stage.wanted,
        subject == Subject::mask ? Sampling{.fill = transform.sampling.fill} : transform.sampling,
        scratch.spare);
    held = std::move(stage.wanted);
    scratch.advance();
  }
}

void move_points(std::span<float> points, const Shape& size, const Transforms& transforms,
                 const Draws& draws) {
  Warp map;
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    if (!transforms[step].moves_pixels()) continue;
    map = map.then(draw_warp(transforms[step], TransformDraws(draws, step), size));
  }
  // The map leads from the result back to the source, so a point takes its inverse.
  const auto height = static_cast<double>(size[0]), width = static_cast<double>(size[1]);
  const double determinant = map.y[0] * map.x[1] - map.y[1] * map.x[0];
  for (std::size_t i = 0; i + 1 < points.size(); i += 2) {
    const double x = points[i] * width - 0.5 - map.x[2];
    const double y = points[i + 1] * height - 0.5 - map.y[2];
    points[i] = static_cast<float>(((map.y[0] * x - map.x[0] * y) / determinant + 0.5) / width);
    points[i + 1] =
        static_cast<float>(((map.x[1] * y - map.y[1] * x) / determinant + 0.5) / height);
  }
}

void crop_centre(Scratch& scratch, const Shape& size) {
  augment(scratch, {{.kind = Kind::center_crop, .size = size}}, {}, Subject::mask);
}

}  // namespace trainer
