#pragma once

// A row is one position of one sample, and the columns are its channels. Padding is left out of
// maxima and of averages, as in Keras.

#include "kernels/ending.h"

namespace trainer::kernels {

/// A half-open range of positions along one axis.
struct Span {
  int begin;
  int end;

  TRAINER_INLINE int length() const { return end - begin; }
};

struct PoolAxis {
  Divisor input, output, stride;
  int size = 1;
  int padding = 0;  ///< Before the first element.

  TRAINER_INLINE int start(int out) const { return out * stride.value() - padding; }

  /// The inputs that an output reads.
  TRAINER_INLINE Span inputs_of(int out) const {
    const int begin = start(out);
    return {begin < 0 ? 0 : begin, begin + size < input.value() ? begin + size : input.value()};
  }

  /// The outputs that read an input.
  TRAINER_INLINE Span outputs_of(int in) const {
    const int padded = in + padding;
    const int end = stride.divide(padded) + 1;
    return {padded < size ? 0 : stride.divide(padded - size) + 1,
            end < output.value() ? end : output.value()};
  }
};

/// Always three axes; those that a layer lacks have size one.
struct PoolGeometry {
  PoolAxis depth, height, width;
  int channels;

  /// A window's elements are numbered in memory order.
  TRAINER_INLINE float tap(int z, int y, int x) const {
    return static_cast<float>((z * height.size + y) * width.size + x);
  }

  /// Calls visit(input index, tap) for each element of the window of the output at `at`.
  template <class Visit>
  TRAINER_INLINE void for_inputs(Position at, Visit visit) const {
    int sample = at.row;
    const int ox = width.output.take_digit(sample);
    const int oy = height.output.take_digit(sample);
    const int oz = depth.output.take_digit(sample);
    const Span zs = depth.inputs_of(oz);
    const Span ys = height.inputs_of(oy);
    const Span xs = width.inputs_of(ox);
    for (int z = zs.begin; z < zs.end; ++z) {
      for (int y = ys.begin; y < ys.end; ++y) {
        const int line = (sample * depth.input.value() + z) * height.input.value() + y;
        for (int x = xs.begin; x < xs.end; ++x) {
          visit((line * width.input.value() + x) * channels + at.column,
                tap(z - depth.start(oz), y - height.start(oy), x - width.start(ox)));
        }
      }
    }
  }

  /// Calls visit(output index, tap, window's element count) for each window that holds the input
  /// at `at`. Gradients gather this way, so they need no atomics and are repeatable.
  template <class Visit>
  TRAINER_INLINE void for_outputs(Position at, Visit visit) const {
    int sample = at.row;
    const int x = width.input.take_digit(sample);
    const int y = height.input.take_digit(sample);
    const int z = depth.input.take_digit(sample);
    const Span zs = depth.outputs_of(z);
    const Span ys = height.outputs_of(y);
    const Span xs = width.outputs_of(x);
    for (int oz = zs.begin; oz < zs.end; ++oz) {
      for (int oy = ys.begin; oy < ys.end; ++oy) {
        const int line = (sample * depth.output.value() + oz) * height.output.value() + oy;
        const int lines = depth.inputs_of(oz).length() * height.inputs_of(oy).length();
        for (int ox = xs.begin; ox < xs.end; ++ox) {
          visit((line * width.output.value() + ox) * channels + at.column,
                tap(z - depth.start(oz), y - height.start(oy), x - width.start(ox)),
                lines * width.inputs_of(ox).length());
        }
      }
    }
  }
};

/// Also notes which tap won, the first of equals, for the gradient.
struct MaxPool {
  Values x, y, winners;
  PoolGeometry geometry;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto best = splat<N>(-INFINITY);
    auto winner = splat<N>(0);
    geometry.for_inputs(at, [&](int index, float tap) {
      const auto in = x.load<N>(index);
      winner = each<N>([&](int l) { return in[l] > best[l] ? tap : winner[l]; });
      best = each<N>([&](int l) { return in[l] > best[l] || is_nan(in[l]) ? in[l] : best[l]; });
    });
    y.store(at.index, best);
    winners.store(at.index, winner);
  }
};

struct MaxPoolGradient {
  Values dy, winners, dx;
  PoolGeometry geometry;
  Ending ending;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    geometry.for_outputs(at, [&](int index, float tap, int /*count*/) {
      const auto gradient = dy.load<N>(index);
      const auto winner = winners.load<N>(index);
      sum = each<N>([&](int l) { return sum[l] + (winner[l] == tap ? gradient[l] : 0); });
    });
    dx.store(at.index, ending.apply(at, sum));
  }
};

struct AveragePool {
  Values x, y;
  PoolGeometry geometry;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    int count = 0;
    geometry.for_inputs(at, [&](int index, float /*tap*/) {
      sum = sum + x.load<N>(index);
      ++count;
    });
    const float share = 1 / static_cast<float>(count);
    y.store(at.index, each<N>([&](int l) { return sum[l] * share; }));
  }
};

struct AveragePoolGradient {
  Values dy, dx;
  PoolGeometry geometry;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    geometry.for_outputs(at, [&](int index, float /*tap*/, int count) {
      const auto gradient = dy.load<N>(index);
      const float share = 1 / static_cast<float>(count);
      sum = each<N>([&](int l) { return sum[l] + gradient[l] * share; });
    });
    dx.store(at.index, sum);
  }
};

}  // namespace trainer::kernels
