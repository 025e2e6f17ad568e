#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// For each column, l1 * sum(|w|) + l2 * sum(w^2).
struct PenaltySums {
  Values w, sums;
  float l1, l2;

  static constexpr bool kOnlyFloats = true;
  TRAINER_DESCRIBE_STORED(w)

  template <int N>
  TRAINER_INLINE Terms<N> terms(Position at) const {
    const auto in = w.load<N>(at.index);
    return {each<N>([&](int l) { return fabsf(in[l]); }),
            each<N>([&](int l) { return in[l] * in[l]; })};
  }
  TRAINER_INLINE void finish(int column, float magnitudes, float squares) const {
    sums.set(column, l1 * magnitudes + l2 * squares);
  }
};

struct PenaltyGradient {
  Values w, seed, dw;
  float l1, l2;

  static constexpr bool kOnlyFloats = true;
  TRAINER_DESCRIBE_STORED(w, dw)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const auto in = w.load<N>(at.index);
    const float factor = seed.get(0);
    dw.store(at.index, each<N>([&](int l) {
               const float pull = in[l] > 0 ? l1 : (in[l] < 0 ? -l1 : 0);
               return factor * (pull + 2 * l2 * in[l]);
             }));
  }
};

}  // namespace trainer::kernels
