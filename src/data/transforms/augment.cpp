#include "data/transforms/augment.h"

#include <algorithm>
#include <cmath>

#include "data/shapes.h"
#include "data/transforms/colour.h"
#include "data/transforms/elastic.h"
#include "data/transforms/rand_augment.h"

namespace trainer {
namespace {

using Kind = Transform::Kind;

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

Warp draw_warp(const Transform& transform, TransformDraws random, const Shape& size) {
  if (!random.happens(transform.probability)) return {};
  const auto factor = [&](std::size_t axis) {
    return random.within(transform.factors[axis].value(), axis);
  };
  if (transform.kind == Kind::rotation) return Warp::rotation(factor(0), size);
  if (transform.kind == Kind::rand_augment) return RandAugment(transform, random).warp(size);
  if (transform.kind == Kind::shear) {
    const double down = factor(1) * random.next_sign(), across = factor(0) * random.next_sign();
    return {.y = {1, down, 0}, .x = {across, 1, 0}};
  }
  Warp map;
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    map = map.then(along_axis(transform, random, axis, size.rbegin()[axis]));
  }
  return map;
}

/// As near to the focus as it can lie within the sample.
Warp crop_round(const Position& focus, const Shape& crop, const Shape& size) {
  Warp map;
  for (std::size_t axis = 0; axis < crop.size(); ++axis) {
    const std::int64_t extent = crop.rbegin()[axis], room = size.rbegin()[axis] - extent;
    const std::int64_t start =
        std::clamp<std::int64_t>(std::llround(focus[axis]) - extent / 2,
                                 std::min<std::int64_t>(room, 0), std::max<std::int64_t>(room, 0));
    map = map.then(Warp::along(axis, 1, static_cast<double>(start)));
  }
  return map;
}

/// The largest box in the middle whose ratio of width to height is in that range, times `side`.
Patch centred_box(const Shape& size, const Interval& ratios, double side) {
  const auto height = static_cast<double>(size[0]), width = static_cast<double>(size[1]);
  const double ratio = std::clamp(width / height, ratios.low, ratios.high);
  const auto pixels = [&](double extent) {
    return std::max<std::int64_t>(std::llround(extent * side), 1);
  };
  const Shape box{pixels(std::min(height, width / ratio)), pixels(std::min(width, height * ratio))};
  return {{(size[0] - box[0]) / 2, (size[1] - box[1]) / 2}, box, size};
}

/// As torchvision draws it.
Patch box_to_resize(const Transform& crop, TransformDraws random, const Shape& size) {
  const Interval &areas = crop.factors[0].value(), &ratios = crop.factors[1].value();
  if (crop.kind == Kind::center_resized_crop) {
    return centred_box(size, ratios, std::sqrt(areas.high));
  }
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = random.next(areas) * static_cast<double>(size[0] * size[1]);
    const double ratio = std::exp(random.next({std::log(ratios.low), std::log(ratios.high)}));
    const Shape box{std::llround(std::sqrt(area / ratio)), std::llround(std::sqrt(area * ratio))};
    if (box[0] < 1 || box[1] < 1 || box[0] > size[0] || box[1] > size[1]) continue;
    return {{random.next_below(size[0] - box[0] + 1), random.next_below(size[1] - box[1] + 1)},
            box,
            size};
  }
  return centred_box(size, ratios, 1);
}

bool is_affine(const Transform& transform) {
  return transform.moves_pixels() && transform.kind != Kind::elastic && !transform.resizes();
}

bool can_join(const Transform& first, const Transform& second) {
  const auto is_plain = [](const Transform& one) {
    return is_affine(one) && one.size.empty() && one.kind != Kind::rand_augment;
  };
  return is_plain(first) && is_plain(second) && first.sampling == second.sampling;
}

/// What one transform does to one sample.
struct AugmentStage {
  std::optional<Warp> map;   ///< None unless it is affine, or if the next stage completes the move.
  std::optional<Patch> box;  ///< What it cuts out and resizes.
  bool needs_whole = false;
  Shape size_before;
  Patch wanted;  ///< Of its result, by the stages after it.
};

bool needs_whole_sample(const Transform& transform, Subject subject) {
  if (transform.kind == Kind::elastic) return true;
  if (subject != Subject::input) return false;
  return transform.moves_pixels() ? transform.kind == Kind::rand_augment
                                  : recolours_as_a_whole(transform);
}

/// Draws the moves from first to last. `size` becomes that of the result.
std::vector<AugmentStage> draw_stages(Shape& size, const Transforms& transforms, const Draws& draws,
                                      Subject subject) {
  std::vector<AugmentStage> stages(transforms.size());
  std::optional<Position> focus = draws.focus;
  Warp pending;
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    const Transform& transform = transforms[step];
    const TransformDraws random(draws, step);
    AugmentStage& stage = stages[step];
    stage.size_before = size;
    stage.needs_whole =
        random.happens(transform.probability) && needs_whole_sample(transform, subject);
    if (transform.resizes()) stage.box = box_to_resize(transform, random, size);
    if (is_affine(transform)) {
      const Warp map = focus && random.happens(transform.foreground)
                           ? crop_round(*focus, transform.size, size)
                           : draw_warp(transform, random, size);
      if (focus) focus = map.destination_of(*focus);
      pending = pending.then(map);
      if (step + 1 < transforms.size() && can_join(transform, transforms[step + 1])) continue;
      if (transform.is_crop() || pending != Warp{}) stage.map = std::exchange(pending, {});
    }
    if (transform.is_crop()) size = with_trailing(size, transform.size);
  }
  return stages;
}

/// Those stages, with the result followed back to `source`.
std::vector<AugmentStage> stages_of(Shape size, const Transforms& transforms, const Draws& draws,
                                    Subject subject, Patch& source) {
  std::vector<AugmentStage> stages = draw_stages(size, transforms, draws, subject);
  source = Patch::all_of(size);
  for (std::size_t step = stages.size(); step-- > 0;) {
    AugmentStage& stage = stages[step];
    const Transform& transform = transforms[step];
    if (stage.needs_whole) source = Patch::all_of(stage.size_before);
    stage.wanted = source;
    if (stage.box) source = *stage.box;
    if (!stage.map || (source.is_all() && !transform.is_crop())) continue;
    source = source_of(stage.wanted, stage.map.value(), stage.size_before, transform.sampling.fill);
  }
  return stages;
}

void change_colours(Scratch& scratch, const Transform& transform, const TransformDraws& random) {
  if (transform.kind == Kind::rand_augment) RandAugment(transform, random).recolour(scratch);
  if (!transform.moves_pixels()) recolour(scratch, transform, random);
}

}  // namespace

bool seeks_foreground(const Transforms& transforms, const Draws& draws) {
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    const double chance = transforms[step].foreground;
    if (chance > 0 && TransformDraws(draws, step).happens(chance)) return true;
  }
  return false;
}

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
  constexpr double kElasticReach = 0.1;  // At a scale of 1, so that the sample does not fold.
  Patch source;
  std::vector<AugmentStage> stages = stages_of(held.whole, transforms, draws, subject, source);
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    const Transform& transform = transforms[step];
    const TransformDraws random(draws, step);
    const bool happens = random.happens(transform.probability);
    const Sampling sampling =
        subject == Subject::mask ? Sampling{.fill = transform.sampling.fill} : transform.sampling;
    if (subject != Subject::mask && !transform.keeps_bytes()) scratch.convert_to_floats();
    if (happens && subject == Subject::input) change_colours(scratch, transform, random);
    AugmentStage& stage = stages[step];
    if (stage.map) {
      warp_patch(scratch.sample, held, *stage.map, stage.wanted, sampling, scratch.spare);
      scratch.advance();
      held = std::move(stage.wanted);
    } else if (stage.box) {
      warp_patch(scratch.sample, held, {}, *stage.box, {}, scratch.spare);
      scratch.advance();
      resize(scratch, transform.size,
             subject == Subject::mask ? Filter::nearest : Filter::antialiased);
      held = Patch::all_of(transform.size);
    } else if (happens && transform.kind == Kind::elastic) {
      const double reach = kElasticReach * random.within(transform.factors[0].value());
      deform(scratch, ElasticField(held.whole, reach, random), sampling);
    }
  }
}

void move_points(std::span<float> points, const Shape& size, const Transforms& transforms,
                 const Draws& draws) {
  Warp map;
  for (std::uint32_t step = 0; step < transforms.size(); ++step) {
    if (!transforms[step].moves_pixels()) continue;
    map = map.then(draw_warp(transforms[step], TransformDraws(draws, step), size));
  }
  const auto height = static_cast<double>(size[0]), width = static_cast<double>(size[1]);
  for (std::size_t i = 0; i + 1 < points.size(); i += 2) {
    const Position moved =
        map.destination_of({points[i] * width - 0.5, points[i + 1] * height - 0.5, 0});
    points[i] = static_cast<float>((moved[0] + 0.5) / width);
    points[i + 1] = static_cast<float>((moved[1] + 0.5) / height);
  }
}

void crop_centre(Scratch& scratch, const Shape& size) {
  augment(scratch, {{.kind = Kind::center_crop, .size = size}}, {}, Subject::mask);
}

}  // namespace trainer
