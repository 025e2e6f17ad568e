#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// The last two turn probabilities back into logits, for a cross-entropy whose model does not end
/// in softmax or sigmoid. Like Keras, they clip to [1e-7, 1 - 1e-7] first.
enum class Activation { linear, relu, tanh, sigmoid, clipped_log, clipped_logit };

inline constexpr float kProbabilityFloor = 1e-7F;

TRAINER_INLINE float clip_probability(float p) {
  return clamp(p, kProbabilityFloor, 1 - kProbabilityFloor);
}

template <int N>
TRAINER_INLINE Lanes<N> activate(Activation kind, const Lanes<N>& x) {
  switch (kind) {
    case Activation::linear: break;
    case Activation::relu: return each<N>([&](int l) { return x[l] < 0 ? 0 : x[l]; });
    case Activation::tanh: return each<N>([&](int l) { return hyperbolic_tangent(x[l]); });
    case Activation::sigmoid: return each<N>([&](int l) { return sigmoid(x[l]); });
    case Activation::clipped_log:
      return each<N>([&](int l) { return logf(clip_probability(x[l])); });
    case Activation::clipped_logit:
      return each<N>([&](int l) {
        const float p = clip_probability(x[l]);
        return logf(p / (1 - p));
      });
  }
  return x;
}

/// Where it can, the slope is taken from the output, so that the input need not be kept.
constexpr bool slope_needs_input(Activation kind) {
  return kind == Activation::clipped_log || kind == Activation::clipped_logit;
}

template <int N>
TRAINER_INLINE Lanes<N> slope(Activation kind, const Lanes<N>& v) {
  const auto unclipped = [&](int l) { return clip_probability(v[l]) == v[l]; };
  switch (kind) {
    case Activation::linear: break;
    case Activation::relu: return each<N>([&](int l) { return v[l] > 0 ? 1.0F : 0.0F; });
    case Activation::tanh: return each<N>([&](int l) { return 1 - v[l] * v[l]; });
    case Activation::sigmoid: return each<N>([&](int l) { return v[l] * (1 - v[l]); });
    case Activation::clipped_log:
      return each<N>([&](int l) { return unclipped(l) ? 1 / v[l] : 0; });
    case Activation::clipped_logit:
      return each<N>([&](int l) { return unclipped(l) ? 1 / (v[l] * (1 - v[l])) : 0; });
  }
  return splat<N>(1);
}

/// y = activation(x + bias), with an optional bias for each column.
struct Activate {
  Values x, bias, y;
  Activation kind;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    Lanes<N> in = x.load<N>(at.index);
    if (bias) in = in + bias.load<N>(at.column);
    y.store(at.index, activate(kind, in));
  }
};

struct ActivationGradient {
  Values dy, kept, dx;
  Activation kind;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const auto slopes = slope(kind, kept.load<N>(at.index));
    const auto gradient = dy.load<N>(at.index);
    dx.store(at.index, each<N>([&](int l) { return gradient[l] * slopes[l]; }));
  }
};

}  // namespace trainer::kernels
