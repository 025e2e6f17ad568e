#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/inline.h"

namespace trainer::kernels {

template <class To, class From>
TRAINER_INLINE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

TRAINER_INLINE bool is_finite(float x) {
  return (same_bits<std::uint32_t>(x) & 0x7f800000U) != 0x7f800000U;
}

TRAINER_INLINE bool is_nan(float x) {
  return (same_bits<std::uint32_t>(x) & 0x7fffffffU) > 0x7f800000U;
}

/// Passes NaN through, so that the finite check sees it.
TRAINER_INLINE float clamp(float x, float least, float most) {
  return x < least ? least : (x > most ? most : x);
}

/// Passes NaN through too.
TRAINER_INLINE float larger(float a, float b) { return a < b || is_nan(b) ? b : a; }

/// a * b + c. On a GPU it is the only place where the two are rounded as one, so that a value is
/// the same in every kernel that computes it.
TRAINER_INLINE float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return __fmaf_rn(a, b, c);
#else
  return a * b + c;
#endif
}

/// 1 / x, for an x of 1 or more. A GPU's exact division takes ten times the instructions.
TRAINER_INLINE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

/// The coefficients come in rising order.
template <class... Higher>
TRAINER_INLINE float polynomial([[maybe_unused]] float x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return lowest;
  } else {
    return multiply_add(polynomial(x, higher...), x, lowest);
  }
}

// The C library's functions are calls, which would keep the CPU's loops from being vectorised.

/// e^x. On both devices it overflows to infinity; the CPU's is zero below 2^-125.
TRAINER_INLINE float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n and leaves it in the low bits.
  constexpr float kRounder = 12582912.0F;
  const float bounded = clamp(x, -87.5F, 89.0F);
  const float shifted = bounded * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = (bounded - n * 0.693359375F) + n * 2.12194440e-4F;
  // Twice the series times 2^(n - 1), which is finite for the largest n and zero for the least.
  const float series =
      polynomial(r, 2.0F, 2.0F, 1.0F, 1.0F / 3, 1.0F / 12, 1.0F / 60, 1.0F / 360, 1.0F / 2520);
  return series * same_bits<float>((same_bits<std::uint32_t>(shifted) + 126U) << 23U);
#endif
}

/// e^x - 1, which would cancel near zero.
TRAINER_INLINE float exponential_less_one(float x) {
  const float series = x * polynomial(x, 1.0F, 0.5F, 1.0F / 6, 1.0F / 24);
  return fabsf(x) < 0.0625F ? series : exponential(x) - 1;
}

TRAINER_INLINE float logarithm(float x) {
#ifdef __CUDA_ARCH__
  return logf(x);
#else
  // x = 2^n m, with m between the roots of 1/2 and of 2. Then ln m = 2 artanh((m - 1) / (m + 1)).
  constexpr std::uint32_t kLeastMantissa = 0x3f3504f3U;
  const bool is_tiny = x < 0x1p-126F;
  const std::uint32_t above = same_bits<std::uint32_t>(is_tiny ? x * 0x1p24F : x) - kLeastMantissa;
  const float n = static_cast<float>(same_bits<std::int32_t>(above) >> 23) - (is_tiny ? 24.0F : 0);
  const auto m = same_bits<float>((above & 0x7fffffU) + kLeastMantissa);
  const float s = (m - 1) / (m + 1);
  const float series = s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const float finite = n * 0.693359375F + (series - n * 2.12194440e-4F);
  const float at_the_edge = x == 0 ? -INFINITY : NAN;
  return x > 0 ? (x < INFINITY ? finite : x) : at_the_edge;
#endif
}

/// ln(1 + x). The quotient makes up for the rounding of the sum.
TRAINER_INLINE float logarithm_of_one_plus(float x) {
  const float sum = 1 + x;
  const float corrected = logarithm(sum) * (x / (sum - 1));
  return sum == 1 ? x : (x == INFINITY ? x : corrected);
}

TRAINER_INLINE float sigmoid(float x) { return reciprocal(1 + exponential(-x)); }

TRAINER_INLINE float hyperbolic_tangent(float x) {
  // The closed form cancels near zero, where the series is exact to rounding.
  const float s = x * x;
  const float series =
      x * (1 + s * (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835)))));
  const float closed_form = 1 - 2 * reciprocal(exponential(2 * x) + 1);
  return s < 0.0625F ? series : closed_form;
}

/// Divides numbers below 2^31 by a constant with a multiplication and a shift.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int value) : value_(value) {
    while ((std::int64_t{1} << (shift_ - 31)) < value) ++shift_;
    multiplier_ = static_cast<std::uint32_t>(
        ((std::uint64_t{1} << shift_) - 1) / static_cast<std::uint64_t>(value) + 1);
  }

  TRAINER_INLINE int value() const { return value_; }
  TRAINER_INLINE int divide(int n) const {
    return static_cast<int>((static_cast<std::uint64_t>(n) * multiplier_) >> shift_);
  }
  /// Returns n's lowest digit in this base, and leaves the higher ones in n.
  TRAINER_INLINE int take_digit(int& n) const {
    const int rest = divide(n);
    const int digit = n - rest * value_;
    n = rest;
    return digit;
  }

 private:
  int value_ = 1;
  std::uint32_t multiplier_ = 1U << 31U;
  std::uint32_t shift_ = 31;
};

}  // namespace trainer::kernels
