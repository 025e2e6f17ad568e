#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/lanes.h"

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

/// Passes NaN through, so that the step's guard sees it.
TRAINER_INLINE float clamp(float x, float least, float most) {
  return x < least ? least : (x > most ? most : x);
}

/// Passes NaN through too.
TRAINER_INLINE float larger(float a, float b) { return a < b || is_nan(b) ? b : a; }

/// e^x. The C library's is a call, which would keep the CPU's loops from being vectorised.
TRAINER_INLINE float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n and leaves it in the low bits.
  constexpr float kRounder = 12582912.0F;
  const float bounded = clamp(x, -87.0F, 88.0F);
  const float shifted = bounded * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = (bounded - n * 0.693359375F) + n * 2.12194440e-4F;
  const float high_terms = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high_terms)));
  return series * same_bits<float>((same_bits<std::uint32_t>(shifted) + 127U) << 23U);
#endif
}

TRAINER_INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

TRAINER_INLINE float hyperbolic_tangent(float x) {
  // The closed form cancels near zero, where the series is exact to rounding.
  const float s = x * x;
  const float series =
      x * (1 + s * (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835)))));
  const float closed_form = 1 - 2 / (exponential(2 * x) + 1);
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
