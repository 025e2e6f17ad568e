#pragma once

// Every function that an element-wise operation can compute. None has a branch that depends on the
// data, so the CPU's loops are vectorised, except where one calls the C library.

#include "kernels/narrow_floats.h"

namespace trainer::kernels {

inline constexpr float kHalfRootOfTwo = 0.70710678F;

TRAINER_INLINE float truth(bool holds) { return holds ? 1.0F : 0.0F; }

TRAINER_INLINE float softplus(float x) {
  // ln(1 + u) = 2 artanh(u / (2 + u))
  const float u = exponential(-fabsf(x));
  const float s = u * reciprocal(2 + u);
  const float series =
      polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return multiply_add(s, series, x < 0 ? 0 : x);
}

/// erfc(z) / e^(-z^2) for a z of zero or more, to 1e-7 (Abramowitz and Stegun, 7.1.26).
TRAINER_INLINE float scaled_tail(float z) {
  const float t = reciprocal(multiply_add(0.3275911F, z, 1));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
}

TRAINER_INLINE float error_function(float x) {
  return copysignf(1 - scaled_tail(fabsf(x)) * exponential(-x * x), x);
}

/// The standard normal distribution at x.
struct Normal {
  float density, below;

  TRAINER_INLINE explicit Normal(float x) {
    const float bell = exponential(-0.5F * x * x);
    const float tail = 0.5F * bell * scaled_tail(kHalfRootOfTwo * fabsf(x));
    density = 0.39894228F * bell;
    below = x < 0 ? tail : 1 - tail;
  }
};

TRAINER_INLINE float gelu_slope(float x) {
  const Normal normal(x);
  return multiply_add(x, normal.density, normal.below);
}

TRAINER_INLINE float gelu_tanh_gate(float x) {
  return sigmoid(1.59576912F * x * (1 + 0.044715F * x * x));
}

TRAINER_INLINE float gelu_tanh_slope(float x) {
  const float gate = gelu_tanh_gate(x);
  return gate + x * gate * (1 - gate) * 1.59576912F * (1 + 0.134145F * x * x);
}

TRAINER_INLINE float silu_slope(float x) {
  const float gate = sigmoid(x);
  return gate * multiply_add(x, 1 - gate, 1);
}

TRAINER_INLINE float mish_slope(float x) {
  const float gate = hyperbolic_tangent(softplus(x));
  return gate + x * (1 - gate * gate) * sigmoid(x);
}

// The one list of them: name, number of arguments, and the value for a, b and c.
// clang-format off
#define TRAINER_SCALAR_OPS(X)                                                                      \
  X(copy, 1, a)                                                                                    \
  X(round_to_bf16, 1, from_bf16(to_bf16(a)))                                                       \
  X(round_to_f16, 1, from_f16(to_f16(a)))                                                          \
  X(abs, 1, fabsf(a))                                                                              \
  X(square, 1, a * a)                                                                              \
  X(sqrt, 1, sqrtf(a))                                                                             \
  X(inverse_sqrt, 1, 1 / sqrtf(a))                                                                 \
  X(exp, 1, exponential(a))                                                                        \
  X(log, 1, logarithm(a))                                                                          \
  X(log1p, 1, logarithm_of_one_plus(a))                                                            \
  X(sin, 1, sinf(a))                                                                               \
  X(cos, 1, cosf(a))                                                                               \
  X(sign, 1, a > 0 ? 1 : (a < 0 ? -1 : a))                                                         \
  X(floor, 1, floorf(a))                                                                           \
  X(ceil, 1, ceilf(a))                                                                             \
  X(round, 1, nearbyintf(a)) /* Halves go to the even number. */                                   \
  X(relu, 1, a < 0 ? 0 : a)                                                                        \
  X(tanh, 1, hyperbolic_tangent(a))                                                                \
  X(sigmoid, 1, kernels::sigmoid(a))                                                               \
  X(silu, 1, a * kernels::sigmoid(a))                                                              \
  X(softplus, 1, kernels::softplus(a))                                                             \
  X(softsign, 1, a / (1 + fabsf(a)))                                                               \
  X(mish, 1, a * hyperbolic_tangent(kernels::softplus(a)))                                         \
  X(gelu, 1, a * Normal(a).below)                                                                  \
  X(gelu_tanh, 1, a * gelu_tanh_gate(a))                                                           \
  X(erf, 1, error_function(a))                                                                     \
  X(add, 2, a + b)                                                                                 \
  X(subtract, 2, a - b)                                                                            \
  X(multiply, 2, a * b)                                                                            \
  X(divide, 2, a / b)                                                                              \
  X(power, 2, powf(a, b))                                                                          \
  X(maximum, 2, larger(a, b))                                                                      \
  X(minimum, 2, -larger(-a, -b))                                                                   \
  X(less, 2, truth(a < b))                                                                         \
  X(less_equal, 2, truth(a <= b))                                                                  \
  X(greater, 2, truth(a > b))                                                                      \
  X(greater_equal, 2, truth(a >= b))                                                               \
  X(equal, 2, truth(a == b))                                                                       \
  X(not_equal, 2, truth(a != b))                                                                   \
  X(keep, 2, b != 0 ? a : 0) /* Zero even if a is NaN. */                                          \
  X(elu, 2, a > 0 ? a : b * exponential_less_one(a))                                               \
  X(capped_relu, 2, clamp(a, 0, b))                                                                \
  X(multiply_add, 3, kernels::multiply_add(a, b, c))                                               \
  X(where, 3, a != 0 ? b : c)                                                                      \
  X(clip, 3, clamp(a, b, c))                                                                       \
  X(within, 3, a >= b ? truth(a <= c) : 0)                                                         \
  X(rectify, 3, a <= b ? c * (a - b) : a)                                                          \
  /* Gradients: a is the result's, and b is the result or, from silu on, the argument. */          \
  X(relu_gradient, 2, b > 0 ? a : 0)                                                               \
  X(tanh_gradient, 2, a * (1 - b * b))                                                             \
  X(sigmoid_gradient, 2, a * (b * (1 - b)))                                                        \
  X(silu_gradient, 2, chained(a, silu_slope(b)))                                                   \
  X(mish_gradient, 2, chained(a, mish_slope(b)))                                                   \
  X(gelu_gradient, 2, chained(a, gelu_slope(b)))                                                   \
  X(gelu_tanh_gradient, 2, chained(a, gelu_tanh_slope(b)))                                         \
  X(erf_gradient, 2, chained(a, 1.12837917F * exponential(-b * b)))                                \
  X(capped_relu_gradient, 3, b > 0 ? (b < c ? a : 0) : 0)                                          \
  X(chain, 2, chained(a, b))
// clang-format on

/// A gradient times a slope. A branch that `where` did not take may have an infinite slope.
TRAINER_INLINE float chained(float gradient, float slope) {
  return gradient == 0 ? 0 : gradient * slope;
}

enum class ScalarOp {
#define TRAINER_NAME(name, arity, value) name,
  TRAINER_SCALAR_OPS(TRAINER_NAME)
#undef TRAINER_NAME
};

struct ScalarOpInfo {
  const char* name;
  int arity;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define TRAINER_INFO(name, arity, value) {#name, arity},
    TRAINER_SCALAR_OPS(TRAINER_INFO)
#undef TRAINER_INFO
};

constexpr ScalarOpInfo info_of(ScalarOp op) { return kScalarOps[static_cast<int>(op)]; }

template <ScalarOp kOp>
TRAINER_INLINE float evaluate(float a, float b = 0, float c = 0);

#define TRAINER_DEFINE(name, arity, value)                                         \
  template <>                                                                      \
  TRAINER_INLINE float evaluate<ScalarOp::name>(float a, [[maybe_unused]] float b, \
                                                [[maybe_unused]] float c) {        \
    return value;                                                                  \
  }
TRAINER_SCALAR_OPS(TRAINER_DEFINE)
#undef TRAINER_DEFINE

/// For an operation that is known only at run time.
#ifndef __CUDACC__
[[gnu::noinline]]
#endif
TRAINER_INLINE float
evaluate(ScalarOp op, float a, float b, float c) {
  switch (op) {
#define TRAINER_CASE(name, arity, value) \
  case ScalarOp::name: return evaluate<ScalarOp::name>(a, b, c);
    TRAINER_SCALAR_OPS(TRAINER_CASE)
#undef TRAINER_CASE
  }
  return a;
}

}  // namespace trainer::kernels
