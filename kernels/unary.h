#pragma once

// Functions of one number whose slope is taken from the input. Those that layers use most are
// written over lanes; the rest call the C library, one number at a time.

#include "kernels/scalar_ops.h"
#include "kernels/values.h"

namespace trainer::kernels {

enum class Unary {
  abs,
  square,
  sqrt,
  exp,
  silu,
  clip,     ///< To [low, high].
  rectify,  ///< x up to `high`; at or below `low`, alpha * (x - low).
  elu,      ///< x above zero, else alpha * (e^x - 1).
  sign,
  floor,
  ceil,
  round,  ///< Halves go to the even number.
  log,
  log1p,
  sin,
  cos,
  softplus,
  softsign,
  mish,
  gelu,
  gelu_tanh,
};

struct UnaryFunction {
  Unary kind;
  float low = 0;
  float high = INFINITY;
  float alpha = 0;
};

#ifdef __CUDACC__
#define TRAINER_RARE TRAINER_INLINE
#else
#define TRAINER_RARE [[gnu::noinline]] inline
#endif

struct ValueAndSlope {
  float value, slope;
};

TRAINER_RARE ValueAndSlope evaluate_rare(Unary kind, float x) {
  switch (kind) {
    case Unary::sign: return {x > 0 ? 1 : (x < 0 ? -1 : x), 0};
    case Unary::floor: return {floorf(x), 0};
    case Unary::ceil: return {ceilf(x), 0};
    case Unary::round: return {nearbyintf(x), 0};
    case Unary::log: return {logf(x), 1 / x};
    case Unary::log1p: return {log1pf(x), 1 / (1 + x)};
    case Unary::sin: return {sinf(x), cosf(x)};
    case Unary::cos: return {cosf(x), -sinf(x)};
    case Unary::softplus: return {softplus(x), sigmoid(x)};
    case Unary::softsign: {
      const float inverse = 1 / (1 + fabsf(x));
      return {x * inverse, inverse * inverse};
    }
    case Unary::mish: {
      const float gate = hyperbolic_tangent(softplus(x));
      return {x * gate, gate + x * (1 - gate * gate) * sigmoid(x)};
    }
    case Unary::gelu: {
      const float below = 0.5F * erfcf(-x * 0.70710678F);
      return {x * below, below + x * 0.39894228F * exponential(-0.5F * x * x)};
    }
    default: {
      const float gate = sigmoid(1.59576912F * x * (1 + 0.044715F * x * x));
      return {x * gate, gate + x * gate * (1 - gate) * 1.59576912F * (1 + 0.134145F * x * x)};
    }
  }
}

struct ApplyUnary {
  Values x, y;
  UnaryFunction f;

  template <int N>
  TRAINER_INLINE Lanes<N> apply(const Lanes<N>& v) const {
    switch (f.kind) {
      case Unary::abs: return each<N>([&](int l) { return fabsf(v[l]); });
      case Unary::square: return each<N>([&](int l) { return v[l] * v[l]; });
      case Unary::sqrt: return each<N>([&](int l) { return sqrtf(v[l]); });
      case Unary::exp: return each<N>([&](int l) { return exponential(v[l]); });
      case Unary::silu: return each<N>([&](int l) { return v[l] * sigmoid(v[l]); });
      case Unary::clip: return each<N>([&](int l) { return clamp(v[l], f.low, f.high); });
      case Unary::rectify:
        return each<N>([&](int l) {
          return v[l] <= f.low ? f.alpha * (v[l] - f.low) : clamp(v[l], f.low, f.high);
        });
      case Unary::elu:
        return each<N>(
            [&](int l) { return v[l] > 0 ? v[l] : f.alpha * exponential_less_one(v[l]); });
      default: return each<N>([&](int l) { return evaluate_rare(f.kind, v[l]).value; });
    }
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, apply(x.load<N>(at.index)));
  }
};

struct UnaryGradient {
  Values dy, x, dx;
  UnaryFunction f;

  template <int N>
  TRAINER_INLINE Lanes<N> slopes(const Lanes<N>& v) const {
    const auto step = [](bool holds) { return holds ? 1.0F : 0.0F; };
    switch (f.kind) {
      case Unary::abs: return each<N>([&](int l) { return step(v[l] > 0) - step(v[l] < 0); });
      case Unary::square: return each<N>([&](int l) { return 2 * v[l]; });
      // Zero at zero, so that the distance between two equal codes does not end a run.
      case Unary::sqrt: return each<N>([&](int l) { return v[l] == 0 ? 0 : 0.5F / sqrtf(v[l]); });
      case Unary::exp: return each<N>([&](int l) { return exponential(v[l]); });
      case Unary::silu:
        return each<N>([&](int l) {
          const float gate = sigmoid(v[l]);
          return gate * (1 + v[l] * (1 - gate));
        });
      case Unary::clip:
        return each<N>([&](int l) { return step(v[l] >= f.low) * step(v[l] <= f.high); });
      case Unary::rectify:
        return each<N>([&](int l) { return v[l] <= f.low ? f.alpha : step(v[l] < f.high); });
      case Unary::elu:
        return each<N>([&](int l) { return v[l] > 0 ? 1 : f.alpha * exponential(v[l]); });
      default: return each<N>([&](int l) { return evaluate_rare(f.kind, v[l]).slope; });
    }
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const auto slope = slopes(x.load<N>(at.index));
    const auto gradient = dy.load<N>(at.index);
    // A branch that `where` did not take may have an infinite slope.
    dx.store(at.index,
             each<N>([&](int l) { return gradient[l] == 0 ? 0 : gradient[l] * slope[l]; }));
  }
};

}  // namespace trainer::kernels
