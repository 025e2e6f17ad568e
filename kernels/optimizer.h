#pragma once

#include "kernels/step.h"

namespace trainer::kernels {

/// Keras 3's update rules. AdamW is Adam with a weight decay.
struct UpdateRule {
  enum class Kind { sgd, momentum, nesterov, adam };
  Kind kind = Kind::sgd;
  double beta_1 = 0;  ///< Also SGD's momentum.
  double beta_2 = 0;
  float epsilon = 0;
  float weight_decay = 0;
};

/// One pass over the flat parameters. A row never spans two variables, and has one factor for
/// the learning rate.
struct Update {
  const StepInput* input;
  const StepState* state;
  Values weights, gradients, rate_factors, first_moments, second_moments;
  UpdateRule::Kind kind;
  float momentum, one_minus_beta_1, one_minus_beta_2, epsilon, weight_decay;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    if (state->verdict != Verdict::applied) return;
    const float rate = input->learning_rate * rate_factors.get(at.row);
    const float unscale = state->unscale;
    const auto scaled = gradients.load<N>(at.index);
    const auto g = each<N>([&](int l) { return scaled[l] * unscale; });
    const auto change =
        kind == UpdateRule::Kind::adam ? adam(at.index, g, rate) : sgd(at.index, g, rate);
    const auto w = weights.load<N>(at.index);
    const float decay = weight_decay * rate;
    weights.store(at.index, each<N>([&](int l) { return (w[l] - w[l] * decay) + change[l]; }));
  }

  template <int N>
  TRAINER_INLINE Lanes<N> sgd(int index, const Lanes<N>& g, float rate) const {
    if (kind == UpdateRule::Kind::sgd) return each<N>([&](int l) { return -g[l] * rate; });
    const auto advance = [&](const Lanes<N>& velocity) {
      return each<N>([&](int l) { return velocity[l] * momentum - g[l] * rate; });
    };
    const auto velocity = advance(first_moments.load<N>(index));
    first_moments.store(index, velocity);
    return kind == UpdateRule::Kind::nesterov ? advance(velocity) : velocity;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> adam(int index, const Lanes<N>& g, float rate) const {
    const auto old_m = first_moments.load<N>(index);
    const auto old_v = second_moments.load<N>(index);
    const auto m = each<N>([&](int l) { return old_m[l] + (g[l] - old_m[l]) * one_minus_beta_1; });
    const auto v =
        each<N>([&](int l) { return old_v[l] + (g[l] * g[l] - old_v[l]) * one_minus_beta_2; });
    first_moments.store(index, m);
    second_moments.store(index, v);
    const float step_size = rate * state->bias_correction;
    return each<N>([&](int l) { return -m[l] * step_size / (sqrtf(v[l]) + epsilon); });
  }
};

}  // namespace trainer::kernels
