#pragma once

#include "kernels/step.h"

namespace trainer::kernels {

/// Keras 3's update rules. AdamW is Adam with a weight decay.
struct UpdateRule {
  enum class Kind { sgd, momentum, nesterov, adam, nadam, rmsprop, adagrad, adadelta };
  Kind kind = Kind::sgd;
  double beta_1 = 0;  ///< Or `momentum`.
  double beta_2 = 0;  ///< Or `rho`.
  float epsilon = 0;
  float weight_decay = 0;
  bool has_third_slot = false;      ///< Adam's `amsgrad`, or RMSprop's `centered`.
  float first_accumulator = 0;      ///< Adagrad's.
  bool epsilon_after_root = false;  ///< As in RMSprop and Adagrad before Keras 2.11.
  float clip_value = INFINITY;
  double schedule_decay = 1;  ///< How fast Nadam's momentum warms up.
  /// As in PyTorch: momentum holds no learning rate, and Adam's epsilon follows the correction.
  bool follows_pytorch = false;
  bool decays_gradient = false;  ///< The weight decay is an L2 penalty, which the moments see.
};

/// The finite check, and in the same launch what the rule needs to know of this step.
struct BeginUpdate : RowKernel {
  FiniteCheck check;
  UpdateRule rule;

  TRAINER_INLINE void run(int /*row*/) const {
    check.run();
    const bool has_bias =
        rule.kind == UpdateRule::Kind::adam || rule.kind == UpdateRule::Kind::nadam;
    if (has_bias && check.state->status == StepStatus::applied) correct_bias(check.state);
  }

  /// Works out what Adam and Nadam multiply their moments by.
  TRAINER_INLINE void correct_bias(StepState* state) const {
    const auto t = static_cast<double>(state->updates);
    const double second = 1 - pow(rule.beta_2, t);
    if (rule.kind == UpdateRule::Kind::adam) {
      const double first = 1 - pow(rule.beta_1, t);
      state->correction = {static_cast<float>((rule.follows_pytorch ? 1 : sqrt(second)) / first), 0,
                           static_cast<float>(rule.follows_pytorch ? 1 / second : 1)};
      return;
    }
    // Nadam's momentum warms up. After that many steps, either the product over all steps has
    // vanished, or its factors are beta_1 itself.
    constexpr int kWarmSteps = 500;
    const double fade = pow(0.96, rule.schedule_decay);
    double product = pow(rule.beta_1, t);
    double fading = 0.5;
    for (int step = 0; step < kWarmSteps && step < state->updates; ++step) {
      fading *= fade;
      product *= 1 - fading;
    }
    if (t > kWarmSteps) fading *= pow(fade, t - kWarmSteps);
    const double next = rule.beta_1 * (1 - fading * fade);
    state->correction = {static_cast<float>(next / (1 - product * next)),
                         static_cast<float>((1 - rule.beta_1 * (1 - fading)) / (1 - product)),
                         static_cast<float>(1 / second)};
  }
};

/// One pass over the flat parameters. A row never spans two variables, and has one factor for
/// the learning rate.
struct Update {
  const StepInput* input;
  const StepState* state;
  Values weights, gradients, rate_factors;
  Values slots[3];
  UpdateRule rule;

  static constexpr bool kOnlyFloats = true;
  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(weights, gradients, slots[0], slots[1], slots[2]);
    arrays.fixed(DataType::f32, rate_factors);
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    if (state->status != StepStatus::applied) return;
    const float rate = input->learning_rate * rate_factors.get(2 * at.row);
    const float unscale = state->unscale;
    const float most = rule.clip_value;
    auto g = gradients.load<N>(at.index) * unscale;
    g = lanewise([=](auto x) { return x > most ? most : x; }, g);
    g = lanewise([=](auto x) { return x < -most ? -most : x; }, g);
    const auto w = weights.load<N>(at.index);
    const float decay = rule.weight_decay * rate_factors.get(2 * at.row + 1);
    if (rule.decays_gradient) g = g + w * decay;
    const float shrinking = rule.decays_gradient ? 0 : decay * rate;
    weights.store(at.index, (w - w * shrinking) + change_for(at.index, g, rate));
  }

  template <int N>
  TRAINER_INLINE Lanes<N> change_for(int index, const Lanes<N>& g, float rate) const {
    using Kind = UpdateRule::Kind;
    switch (rule.kind) {
      case Kind::sgd: break;
      case Kind::momentum:
      case Kind::nesterov: return with_momentum(slots[0], index, g, rate);
      case Kind::adam:
      case Kind::nadam: return adam(index, g, rate);
      case Kind::rmsprop: return rmsprop(index, g, rate);
      case Kind::adagrad: return adagrad(index, g, rate);
      case Kind::adadelta: return adadelta(index, g, rate);
    }
    return g * -rate;
  }

  template <int N>
  TRAINER_INLINE static Lanes<N> roots(Lanes<N> x) {
    return each<N>([&](int l) { return sqrtf(x[l]); });
  }

  /// Moves a slot towards x, and returns its new value.
  template <int N>
  TRAINER_INLINE static Lanes<N> average(const Values& slot, int index, const Lanes<N>& x,
                                         double beta) {
    const auto fraction = static_cast<float>(1 - beta);
    const auto old = slot.load<N>(index);
    const auto moved = old + (x - old) * fraction;
    slot.store(index, moved);
    return moved;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> with_momentum(const Values& slot, int index, const Lanes<N>& g,
                                        float rate) const {
    const auto momentum = static_cast<float>(rule.beta_1);
    const float inner = rule.follows_pytorch ? 1 : rate, outer = rule.follows_pytorch ? rate : 1;
    const auto advance = [&](const Lanes<N>& velocity) { return velocity * momentum - g * inner; };
    const auto velocity = advance(slot.load<N>(index));
    slot.store(index, velocity);
    return (rule.kind == UpdateRule::Kind::nesterov ? advance(velocity) : velocity) * outer;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> adam(int index, const Lanes<N>& g, float rate) const {
    const auto m = average(slots[0], index, g, rule.beta_1);
    auto v = average(slots[1], index, g * g, rule.beta_2);
    if (rule.has_third_slot) {
      v = lanewise([](auto x, auto peak) { return x < peak ? peak : x; }, v,
                   slots[2].load<N>(index));
      slots[2].store(index, v);
    }
    const StepState::Correction c = state->correction;
    return (m * c.momentum + g * c.gradient) * -rate / (roots(v * c.velocity) + rule.epsilon);
  }

  /// The slots are the velocity, then the momentum, then the average gradient.
  template <int N>
  TRAINER_INLINE Lanes<N> rmsprop(int index, const Lanes<N>& g, float rate) const {
    auto v = average(slots[0], index, g * g, rule.beta_2);
    if (rule.has_third_slot) {
      const auto mean = average(slots[2], index, g, rule.beta_2);
      v = lanewise([](auto x) { return x < 0 ? 0 : x; }, v - mean * mean);
    }
    const float after = rule.epsilon_after_root ? rule.epsilon : 0;
    const auto scaled = g / (roots(v + (rule.epsilon - after)) + after);
    if (slots[1]) return with_momentum(slots[1], index, scaled, rate);
    return scaled * -rate;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> adagrad(int index, const Lanes<N>& g, float rate) const {
    const auto old =
        state->updates == 1 ? splat<N>(rule.first_accumulator) : slots[0].load<N>(index);
    const auto sum = old + g * g;
    slots[0].store(index, sum);
    const float after = rule.epsilon_after_root ? rule.epsilon : 0;
    return g * -rate / (roots(sum + (rule.epsilon - after)) + after);
  }

  template <int N>
  TRAINER_INLINE Lanes<N> adadelta(int index, const Lanes<N>& g, float rate) const {
    const auto v = average(slots[0], index, g * g, rule.beta_2);
    const auto moves = slots[1].load<N>(index);
    const auto delta = g * roots((moves + rule.epsilon) / (v + rule.epsilon));
    average(slots[1], index, delta * delta, rule.beta_2);
    return delta * -rate;
  }
};

/// Shortens scaled gradients whose true norm is above the limit.
struct ClipNorm {
  const StepState* state;
  Values square_sum, gradients;
  float limit;

  static constexpr bool kOnlyFloats = true;
  TRAINER_DESCRIBE_STORED(gradients)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const float norm = sqrtf(square_sum.get(0)) * state->unscale;
    if (!(norm > limit)) return;
    gradients.store(at.index, gradients.load<N>(at.index) * (limit / norm));
  }
};

/// The exponential moving average of the weights, which replaces them every `overwrite_every`
/// updates, if that is not zero.
struct AverageWeights {
  const StepState* state;
  Values weights, averages;
  float momentum;
  int overwrite_every;

  static constexpr bool kOnlyFloats = true;
  TRAINER_DESCRIBE_STORED(weights, averages)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    if (state->status != StepStatus::applied) return;
    const auto moved = Update::average(averages, at.index, weights.load<N>(at.index),
                                       state->updates == 1 ? 0 : momentum);
    if (overwrite_every > 0 && state->updates % overwrite_every == 0) {
      weights.store(at.index, moved);
    }
  }
};

}  // namespace trainer::kernels
