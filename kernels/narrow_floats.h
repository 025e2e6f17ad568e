#pragma once

// The 16-bit storage formats. All conversions round to nearest, ties to even.

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include <cstdint>

#include "kernels/math.h"

namespace trainer::kernels {

TRAINER_INLINE float from_bf16(std::uint16_t bits) {
  return same_bits<float>(static_cast<std::uint32_t>(bits) << 16U);
}

TRAINER_INLINE std::uint16_t to_bf16(float x) {
  const auto bits = same_bits<std::uint32_t>(x);
  const std::uint32_t rounded = bits + 0x7fffU + ((bits >> 16U) & 1U);
  return static_cast<std::uint16_t>((is_nan(x) ? 0x7fc00000U : rounded) >> 16U);
}

#ifdef __CUDA_ARCH__

TRAINER_INLINE float from_f16(std::uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
TRAINER_INLINE std::uint16_t to_f16(float x) { return __half_as_ushort(__float2half_rn(x)); }

#else

// The CPU back end never computes in fp16, so these stay out of line and its loops stay small.

[[gnu::noinline, gnu::const]] inline float from_f16(std::uint16_t bits) {
  const int exponent = (bits >> 10U) & 0x1f;
  const auto mantissa = static_cast<float>(bits & 0x3ffU);
  float magnitude = ldexpf(mantissa + 1024, exponent - 25);
  if (exponent == 0) magnitude = ldexpf(mantissa, -24);
  if (exponent == 0x1f) magnitude = mantissa == 0 ? INFINITY : NAN;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

[[gnu::noinline, gnu::const]] inline std::uint16_t to_f16(float x) {
  const std::uint32_t sign = (same_bits<std::uint32_t>(x) >> 16U) & 0x8000U;
  const float magnitude = fabsf(x);
  if (!(magnitude < 65520)) return sign | (std::isnan(x) ? 0x7e00U : 0x7c00U);
  // A mantissa that rounds up to 2048 carries into the exponent, as it should.
  const int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
  const auto mantissa = static_cast<std::uint32_t>(nearbyintf(ldexpf(magnitude, 10 - exponent)));
  return sign | ((static_cast<std::uint32_t>(exponent + 14) << 10U) + mantissa);
}

#endif

}  // namespace trainer::kernels
