#pragma once

// Resizes the middle axis of (outer, length, inner), with samples at the centres of their pixels.

#include "kernels/values.h"

namespace trainer::kernels {

struct ResizedAxis {
  Divisor input, output;
  int inner;
  float scale;  ///< Input over output.
  bool is_linear;

  /// An output is its lower input, moved towards its upper one by `weight`.
  struct Sources {
    int lower, upper;
    float weight;
  };

  TRAINER_INLINE Sources sources(int out) const {
    const int last = input.value() - 1;
    const float centre = (static_cast<float>(out) + 0.5F) * scale;
    const float place = clamp(is_linear ? centre - 0.5F : centre, 0, static_cast<float>(last));
    const auto lower = static_cast<int>(place);
    return {lower, lower < last ? lower + 1 : last,
            is_linear ? place - static_cast<float>(lower) : 0};
  }
};

struct Resize {
  Values x, y;
  ResizedAxis axis;

  TRAINER_DESCRIBE_STORED(x, y)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    int outer = at.row;
    const ResizedAxis::Sources from = axis.sources(axis.output.take_digit(outer));
    const int first = outer * axis.input.value();
    const auto lower = x.load<N>((first + from.lower) * axis.inner + at.column);
    const auto upper = x.load<N>((first + from.upper) * axis.inner + at.column);
    y.store(at.index,
            each<N>([&](int l) { return lower[l] + (upper[l] - lower[l]) * from.weight; }));
  }
};

/// Each input gathers from the outputs within a pixel of it.
struct ResizeGradient {
  Values dy, dx;
  ResizedAxis axis;

  TRAINER_DESCRIBE_STORED(dy, dx)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    int outer = at.row;
    const int in = axis.input.take_digit(outer);
    const auto output_at = [&](float offset, float margin) {
      const float place = (static_cast<float>(in) + offset) / axis.scale + margin;
      return static_cast<int>(clamp(place, 0, static_cast<float>(axis.output.value())));
    };
    auto sum = splat<N>(0);
    for (int out = output_at(-0.5F, -1), end = output_at(1.5F, 1); out < end; ++out) {
      const ResizedAxis::Sources from = axis.sources(out);
      const float weight =
          (from.lower == in ? 1 - from.weight : 0) + (from.upper == in ? from.weight : 0);
      if (weight == 0) continue;
      const auto gradient =
          dy.load<N>((outer * axis.output.value() + out) * axis.inner + at.column);
      sum = each<N>([&](int l) { return sum[l] + gradient[l] * weight; });
    }
    dx.store(at.index, sum);
  }
};

}  // namespace trainer::kernels
