#pragma once

#include <cfloat>

#include "kernels/team.h"

namespace trainer::kernels {

template <int N>
TRAINER_INLINE Lanes<N> exponentials(const Lanes<N>& x) {
  return each<N>([&](int l) { return exponential(x[l]); });
}

/// A row's peak, and its sum of e^(x - peak), in one pass: the sum is rescaled whenever the peak
/// rises (Milakov and Gimelshein, "Online normalizer calculation for softmax", 2018).
template <int N>
struct Normalizer {
  Lanes<N> peak = splat<N>(-FLT_MAX);
  Lanes<N> sum = splat<N>(0);

  TRAINER_INLINE void include(const Lanes<N>& x) {
    const auto higher =
        lanewise([](auto next, auto old) { return next > old ? next : old; }, x, peak);
    const auto lower =
        lanewise([](auto next, auto old) { return next > old ? old : next; }, x, peak);
    sum = lanewise([](auto next, auto old, auto total,
                      auto ratio) { return next > old ? total * ratio + 1 : total + ratio; },
                   x, peak, sum, exponentials(lower - higher));
    peak = higher;
  }

  /// From each lane's own to the whole row's.
  template <class Team>
  TRAINER_INLINE void combine(const Team& team) {
    const auto highest = team.maximum(peak);
    sum = team.sum(sum * exponentials(peak - highest));
    peak = highest;
  }
};

struct Softmax : TeamKernel {
  Values x, y;

  TRAINER_DESCRIBE_STORED(x, y)

  template <class Team, int N = Team::kLanes>
  TRAINER_INLINE void run(const Team& team) const {
    const auto logits = team.read(x);
    Normalizer<N> row;
    team.each([&](const auto& at) { row.include(at.within(logits.load(at), -INFINITY)); });
    row.combine(team);
    const auto scale = splat<N>(1) / row.sum;
    team.write(y, [&](const auto& at) { return exponentials(logits.load(at) - row.peak) * scale; });
  }
};

/// dx = y * (dy - sum(dy * y))
struct SoftmaxGradient : TeamKernel {
  Values dy, y, dx;

  TRAINER_DESCRIBE_STORED(dy, y, dx)

  template <class Team>
  TRAINER_INLINE void run(const Team& team) const {
    const auto gradients = team.read(dy);
    const auto probabilities = team.read(y);
    auto dot = splat<Team::kLanes>(0);
    team.each([&](const auto& at) {
      dot = dot + at.within(gradients.load(at) * probabilities.load(at), 0);
    });
    dot = team.sum(dot);
    team.write(dx,
               [&](const auto& at) { return probabilities.load(at) * (gradients.load(at) - dot); });
  }
};

}  // namespace trainer::kernels
