#pragma once

// A row is one position of one sample, and the columns are its channels. Padding is left out of
// maxima and of averages, as in Keras.

#include "kernels/epilogue.h"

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

  /// Whether each input lies in exactly one window.
  bool is_tiled() const { return size == stride.value() && start(output.value()) >= input.value(); }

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

  /// A row of one side, and the box of rows of the other side that it meets.
  struct Box {
    int sample, z, y, x;
    Span zs, ys, xs;
  };

  TRAINER_INLINE Box window_of(int output_row) const {
    const int x = width.output.take_digit(output_row);
    const int y = height.output.take_digit(output_row);
    const int z = depth.output.take_digit(output_row);
    return {output_row, z, y, x, depth.inputs_of(z), height.inputs_of(y), width.inputs_of(x)};
  }

  TRAINER_INLINE Box readers_of(int input_row) const {
    const int x = width.input.take_digit(input_row);
    const int y = height.input.take_digit(input_row);
    const int z = depth.input.take_digit(input_row);
    return {input_row, z, y, x, depth.outputs_of(z), height.outputs_of(y), width.outputs_of(x)};
  }

  /// Calls visit(input index, tap) for each element of an output's window.
  template <class Visit>
  TRAINER_INLINE void for_inputs(const Box& box, int column, Visit visit) const {
    for (int z = box.zs.begin; z < box.zs.end; ++z) {
      for (int y = box.ys.begin; y < box.ys.end; ++y) {
        const int line = (box.sample * depth.input.value() + z) * height.input.value() + y;
        for (int x = box.xs.begin; x < box.xs.end; ++x) {
          visit((line * width.input.value() + x) * channels + column,
                tap(z - depth.start(box.z), y - height.start(box.y), x - width.start(box.x)));
        }
      }
    }
  }

  /// Calls visit(output index, tap, window's element count) for each window that holds an input.
  /// Gradients gather this way, so they need no atomics and are repeatable.
  template <class Visit>
  TRAINER_INLINE void for_outputs(const Box& box, int column, Visit visit) const {
    for (int oz = box.zs.begin; oz < box.zs.end; ++oz) {
      for (int oy = box.ys.begin; oy < box.ys.end; ++oy) {
        const int line = (box.sample * depth.output.value() + oz) * height.output.value() + oy;
        const int lines = depth.inputs_of(oz).length() * height.inputs_of(oy).length();
        for (int ox = box.xs.begin; ox < box.xs.end; ++ox) {
          visit((line * width.output.value() + ox) * channels + column,
                tap(box.z - depth.start(oz), box.y - height.start(oy), box.x - width.start(ox)),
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

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(x, y);
    arrays.fixed(DataType::u8, winners);
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto best = splat<N>(-INFINITY);
    auto winner = splat<N>(0);
    auto poison = splat<N>(0);  // A comparison would pass over NaN.
    geometry.for_inputs(geometry.window_of(at.row), at.column, [&](int index, float tap) {
      const auto in = x.load<N>(index);
      winner = lanewise([=](auto next, auto most, auto old) { return next > most ? tap : old; }, in,
                        best, winner);
      best = lanewise([](auto next, auto most) { return next > most ? next : most; }, in, best);
      poison =
          lanewise([](auto next, auto old) { return next <= INFINITY ? old : next; }, in, poison);
    });
    y.store(at.index, best + poison);
    winners.store(at.index, winner);
  }
};

struct MaxPoolGradient {
  Values dy, winners, dx;
  PoolGeometry geometry;
  Epilogue epilogue;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(dy, dx);
    arrays.fixed(DataType::u8, winners);
    epilogue.describe(arrays);
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    geometry.for_outputs(
        geometry.readers_of(at.row), at.column, [&](int index, float tap, int /*count*/) {
          sum = sum +
                lanewise([=](auto gradient, auto winner) { return winner == tap ? gradient : 0; },
                         dy.load<N>(index), winners.load<N>(index));
        });
    dx.store(at.index, epilogue.apply(at, sum));
  }
};

/// The same gradient where each input lies in exactly one window. A row is an output.
struct MaxPoolScatter : MaxPoolGradient {
  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const auto gradient = dy.load<N>(at.index);
    const auto winner = winners.load<N>(at.index);
    geometry.for_inputs(geometry.window_of(at.row), at.column, [&](int index, float tap) {
      const auto fraction =
          lanewise([=](auto all, auto won) { return won == tap ? all : 0; }, gradient, winner);
      dx.store(index, epilogue.apply({at.row, at.column, index}, fraction));
    });
  }
};

struct AveragePool {
  Values x, y;
  PoolGeometry geometry;

  TRAINER_DESCRIBE_STORED(x, y)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    int count = 0;
    geometry.for_inputs(geometry.window_of(at.row), at.column, [&](int index, float /*tap*/) {
      sum = sum + x.load<N>(index);
      ++count;
    });
    y.store(at.index, sum * (1 / static_cast<float>(count)));
  }
};

struct AveragePoolGradient {
  Values dy, dx;
  PoolGeometry geometry;

  TRAINER_DESCRIBE_STORED(dy, dx)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto sum = splat<N>(0);
    geometry.for_outputs(geometry.readers_of(at.row), at.column,
                         [&](int index, float /*tap*/, int count) {
                           sum = sum + dy.load<N>(index) * (1 / static_cast<float>(count));
                         });
    dx.store(at.index, sum);
  }
};

}  // namespace trainer::kernels
