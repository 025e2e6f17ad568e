#include "data/transforms/colour.h"

#include <algorithm>
#include <cmath>

#include "data/shapes.h"

namespace trainer {
namespace {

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
class Painter {
 public:
  Painter(Scratch& scratch, const Transform& transform, const TransformDraws& random)
      : scratch_(scratch),
        values_(scratch.sample.values<Value>()),
        channels_(scratch.sample.shape().back()),
        transform_(transform),
        random_(random),
        factor_(random.within(transform.factors[0].value())),
        black_(static_cast<float>(std::min(transform.value_range.low, transform.value_range.high))),
        white_(static_cast<float>(std::max(transform.value_range.low, transform.value_range.high))),
        low_(black_),
        high_(white_) {
    const auto is_outside = [&](float value) { return value < low_ || value > high_; };
    if (sizeof(Value) > 1 && transform.clipping != Transform::Clipping::always &&
        (transform.clipping == Transform::Clipping::never ||
         std::ranges::any_of(values_, is_outside))) {
      low_ = -INFINITY;
      high_ = INFINITY;
    }
  }

  void run() {
    switch (transform_.kind) {
      case Transform::Kind::saturation: return saturate();
      case Transform::Kind::hue: return turn_hue();
      case Transform::Kind::gamma: return apply_gamma();
      case Transform::Kind::noise: return add_noise();
      case Transform::Kind::erasing: return erase();
      default: return scale_and_lift();
    }
  }

 private:
  using Rgb = std::array<float, 3>;

  Value stored(float value) const {
    return static_cast<Value>(std::clamp(value, low_, high_) + (sizeof(Value) == 1 ? 0.5F : 0));
  }

  void scale_and_lift() {
    const Interval& range = transform_.value_range;
    const bool is_contrast = transform_.kind == Transform::Kind::contrast;
    const auto gain = static_cast<float>(is_contrast ? 1 + factor_ : 1);
    for (std::size_t c = 0; c < channels_; ++c) {
      const auto lift =
          static_cast<float>(is_contrast ? -factor_ * mean_of(values_.subspan(c), channels_)
                                         : factor_ * (range.high - range.low));
      for (std::size_t i = c; i < values_.size(); i += channels_) {
        values_[i] = stored(values_[i] * gain + lift);
      }
    }
  }

  /// `change` gets a pixel's colour, and its largest and its smallest channel.
  template <class Change>
  void change_pixels(const Change& change) {
    for (std::size_t i = 0; i < values_.size(); i += 3) {
      const Rgb from{static_cast<float>(values_[i]), static_cast<float>(values_[i + 1]),
                     static_cast<float>(values_[i + 2])};
      const float most = std::ranges::max(from), least = std::ranges::min(from);
      if (most == least) continue;
      const Rgb to = change(from, most, least);
      for (std::size_t c = 0; c < 3; ++c) values_[i + c] = stored(to[c]);
    }
  }

  /// HSV's saturation, which ends where the smallest channel is black.
  void saturate() {
    const auto wanted = static_cast<float>(factor_ / (1 - factor_ + 1e-7));
    change_pixels([&](Rgb colour, float most, float least) {
      const float gain = std::min(wanted, (most - black_) / (most - least));
      for (float& value : colour) value = most - (most - value) * gain;
      return colour;
    });
  }

  void turn_hue() {
    const auto turn = static_cast<float>(3 * factor_ * random_.next_sign());  // In sixths.
    change_pixels([&](Rgb colour, float most, float least) {
      const std::size_t top = std::ranges::find(colour, most) - colour.begin();
      const float hue = static_cast<float>(2 * top) + turn +
                        (colour[(top + 1) % 3] - colour[(top + 2) % 3]) / (most - least);
      for (std::size_t c = 0; c < 3; ++c) {
        const float away = hue - static_cast<float>(2 * c);
        const float distance = std::abs(away - 6 * std::nearbyint(away / 6));
        colour[c] = most - (most - least) * std::clamp(distance - 1, 0.0F, 1.0F);
      }
      return colour;
    });
  }

  /// Between the sample's own extremes, as MONAI's AdjustContrast.
  void apply_gamma() {
    float least = INFINITY, most = -INFINITY;
    for (const float value : values_) {
      least = std::min(least, value);
      most = std::max(most, value);
    }
    const float range = most - least, power = static_cast<float>(factor_);
    for (Value& value : values_) {
      value = stored(std::pow((value - least) / (range + 1e-7F), power) * range + least);
    }
  }

  std::span<const float> normals(std::size_t count) {
    std::vector<float>& plane = scratch_.planes[0];
    if (plane.size() < count) plane.resize(count);
    random_.fill_normal({plane.data(), count});
    return {plane.data(), count};
  }

  void add_noise() {
    const std::span<const float> noise = normals(values_.size());
    const auto deviation = static_cast<float>(factor_);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i] = stored(values_[i] + deviation * noise[i]);
    }
  }

  void erase() {
    const Shape whole = without_last(scratch_.sample.shape());
    std::vector<double> sides(whole.size());
    for (double& side : sides) {
      side = std::pow(random_.next(transform_.factors[0].value()),
                      1.0 / static_cast<double>(whole.size()));
    }
    const Patch box = random_box(whole, sides, random_);
    const std::span<Value> patch =
        scratch_.spare.make<Value>(with_last(box.size, static_cast<std::int64_t>(channels_)));
    const std::vector<float>& filling = transform_.filling;
    const std::span<const float> noise = normals(filling.empty() ? patch.size() : 0);
    for (std::size_t i = 0; i < patch.size(); ++i) {
      patch[i] = stored(filling.empty() ? std::clamp(noise[i] * white_, black_, white_)
                                        : filling[i % filling.size()]);
    }
    copy_overlap(std::as_bytes(patch).data(), box, std::as_writable_bytes(values_).data(),
                 Patch::all_of(whole), channels_ * sizeof(Value));
  }

  Scratch& scratch_;
  std::span<Value> values_;
  std::size_t channels_;
  const Transform& transform_;
  TransformDraws random_;
  double factor_;
  float black_, white_;
  float low_, high_;  ///< What results are clipped to.
};

}  // namespace

void recolour(Scratch& scratch, const Transform& transform, TransformDraws random) {
  scratch.sample.holds_bytes() ? Painter<std::uint8_t>(scratch, transform, random).run()
                               : Painter<float>(scratch, transform, random).run();
}

bool recolours_as_a_whole(const Transform& transform) {
  using enum Transform::Kind;
  const bool is_by_pixel =
      transform.kind == brightness || transform.kind == saturation || transform.kind == hue;
  return !is_by_pixel || transform.clipping == Transform::Clipping::if_within;
}

Patch random_box(const Shape& whole, std::span<const double> sides, TransformDraws& random) {
  Patch box = Patch::all_of(whole);
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    box.size[axis] = std::llround(sides[axis] * static_cast<double>(whole[axis]));
    box.origin[axis] = random.next_below(whole[axis] - box.size[axis] + 1);
  }
  return box;
}

}  // namespace trainer
