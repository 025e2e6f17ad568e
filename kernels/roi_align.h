#pragma once

// RoIAlign (He et al., "Mask R-CNN", 2017): a box is cut into bins, and each bin is the mean of
// 2 x 2 bilinear samples. Pixel k covers [k, k + 1). A launch serves the boxes of one level.

#include "kernels/boxes.h"

namespace trainer::kernels {

/// The samples of a box along one axis of a feature map.
struct SampledAxis {
  static constexpr int kSamples = 2;
  float first, step;
  int length;

  /// A sample more than a pixel outside the map has no weight.
  struct Taps {
    int lower, upper;
    float lower_weight, upper_weight;

    TRAINER_INLINE float weight_of(int pixel) const {
      return (pixel == lower ? lower_weight : 0) + (pixel == upper ? upper_weight : 0);
    }
  };

  TRAINER_INLINE float place(int sample) const { return first + step * static_cast<float>(sample); }

  TRAINER_INLINE Taps taps(int sample) const {
    const float exact = place(sample);
    const bool is_near = exact >= -1 && exact <= static_cast<float>(length);
    if (!is_near) return {};
    const float inside = clamp(exact, 0, static_cast<float>(length - 1));
    const auto lower = static_cast<int>(inside);
    const float towards_upper = (inside - static_cast<float>(lower)) / kSamples;
    return {lower, lower + 1 < length ? lower + 1 : lower, 1.0F / kSamples - towards_upper,
            towards_upper};
  }
};

struct Regions {
  const Box* boxes;
  Values levels;  ///< Null where there is only one.
  float level, scale;
  Divisor per_sample, bins, height;
  int width, channels;

  TRAINER_INLINE bool holds(int box) const { return !levels || levels.get(box) == level; }
  TRAINER_INLINE SampledAxis down(int box) const {
    return between(boxes[box].y1, boxes[box].y2, height.value());
  }
  TRAINER_INLINE SampledAxis across(int box) const {
    return between(boxes[box].x1, boxes[box].x2, width);
  }
  TRAINER_INLINE SampledAxis between(float low, float high, int length) const {
    const float step =
        (high - low) * scale / static_cast<float>(bins.value() * SampledAxis::kSamples);
    return {low * scale - 0.5F + step / 2, step, length};
  }
};

/// One row a bin.
struct RoiAlign {
  Regions regions;
  Values x, y;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    constexpr int kSamples = SampledAxis::kSamples;
    int box = at.row;
    const int bin_x = regions.bins.take_digit(box);
    const int bin_y = regions.bins.take_digit(box);
    if (!regions.holds(box)) return;
    const int first_row = regions.per_sample.divide(box) * regions.height.value();
    auto sum = splat<N>(0);
    for (int i = 0; i < kSamples; ++i) {
      const SampledAxis::Taps columns = regions.across(box).taps(bin_x * kSamples + i);
      const auto along = [&](int row) {
        const int start = (first_row + row) * regions.width * regions.channels + at.column;
        return x.load<N>(start + columns.lower * regions.channels) * columns.lower_weight +
               x.load<N>(start + columns.upper * regions.channels) * columns.upper_weight;
      };
      for (int j = 0; j < kSamples; ++j) {
        const SampledAxis::Taps rows = regions.down(box).taps(bin_y * kSamples + j);
        sum = sum + along(rows.lower) * rows.lower_weight + along(rows.upper) * rows.upper_weight;
      }
    }
    y.store(at.index, sum);
  }
};

/// Adds to dx. A launch's row owns one row of a feature map, and walks its sample's boxes in order.
/// So it needs no atomics, and is repeatable.
struct RoiAlignGradient {
  Regions regions;
  Values dy, dx;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    constexpr int kSamples = SampledAxis::kSamples;
    int sample = at.row;
    const int row = regions.height.take_digit(sample);
    const int first = sample * regions.per_sample.value();
    for (int box = first; box < first + regions.per_sample.value(); ++box) {
      if (!regions.holds(box)) continue;
      const SampledAxis down = regions.down(box);
      for (int bin_y = 0; bin_y < regions.bins.value(); ++bin_y) {
        float weight = 0;
        for (int j = 0; j < kSamples; ++j) weight += down.taps(bin_y * kSamples + j).weight_of(row);
        if (weight != 0) spread<N>(at, box, bin_y, weight);
      }
    }
  }

  template <int N>
  TRAINER_INLINE void spread(Position at, int box, int bin_y, float weight) const {
    const int bins = regions.bins.value();
    const SampledAxis across = regions.across(box);
    const auto add_to = [&](int column, const Lanes<N>& part) {
      const int index = (at.row * regions.width + column) * regions.channels + at.column;
      dx.store(index, dx.load<N>(index) + part);
    };
    for (int i = 0; i < bins * SampledAxis::kSamples; ++i) {
      const int bin = (box * bins + bin_y) * bins + i / SampledAxis::kSamples;
      auto gradient = dy.load<N>(bin * regions.channels + at.column) * weight;
      const SampledAxis::Taps columns = across.taps(i);
      add_to(columns.lower, gradient * columns.lower_weight);
      add_to(columns.upper, gradient * columns.upper_weight);
    }
  }
};

}  // namespace trainer::kernels
