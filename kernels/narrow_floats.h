#pragma once

// The 16-bit storage formats. All conversions round to nearest, ties to even.

#include <cstdint>

#include "kernels/math.h"

namespace trainer::kernels {

TRAINER_INLINE float from_bf16(std::uint16_t bits) {
  return same_bits<float>(static_cast<std::uint32_t>(bits) << 16U);
}

/// A float's bits, rounded to their upper half. It takes vectors too.
template <class Bits>
TRAINER_INLINE Bits rounded_to_bf16(const Bits& bits) {
  const Bits rounded = bits + 0x7fffU + ((bits >> 16U) & 1U);
  return ((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc00000U : rounded) >> 16U;
}

TRAINER_INLINE std::uint16_t to_bf16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  return static_cast<std::uint16_t>(rounded_to_bf16(same_bits<std::uint32_t>(x)));
#endif
}

#ifdef __CUDA_ARCH__

// In PTX, because NVRTC may lack the toolkit's headers.

TRAINER_INLINE float from_f16(std::uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

TRAINER_INLINE std::uint16_t to_f16(float x) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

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
  if (!(magnitude < 65520)) return sign | (is_nan(x) ? 0x7e00U : 0x7c00U);
  // A mantissa that rounds up to 2048 carries into the exponent, as it should.
  const int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
  const auto mantissa = static_cast<std::uint32_t>(nearbyintf(ldexpf(magnitude, 10 - exponent)));
  return sign | ((static_cast<std::uint32_t>(exponent + 14) << 10U) + mantissa);
}

#endif

// Two adjacent values as one word. From Ampere on, a GPU rounds both in one instruction.

TRAINER_INLINE std::uint32_t pack_bf16(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return to_bf16(low) | static_cast<std::uint32_t>(to_bf16(high)) << 16U;
#endif
}

TRAINER_INLINE std::uint32_t pack_f16(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return to_f16(low) | static_cast<std::uint32_t>(to_f16(high)) << 16U;
#endif
}

}  // namespace trainer::kernels
