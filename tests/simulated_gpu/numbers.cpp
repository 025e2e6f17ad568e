#include "simulated_gpu/numbers.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

namespace simulated_gpu {
namespace {

float read(const void* array, std::size_t index, Storage storage) {
  if (storage == Storage::f32) return static_cast<const float*>(array)[index];
  if (storage == Storage::f16) return __half2float(static_cast<const __half*>(array)[index]);
  return __bfloat162float(static_cast<const __nv_bfloat16*>(array)[index]);
}

float narrow(float value, Narrowing narrowing) {
  if (narrowing == Narrowing::none) return value;
  if (narrowing == Narrowing::to_f16) return __half2float(__float2half_rn(value));
  constexpr int kSignificantBits = 11;
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::round(std::ldexp(fraction, kSignificantBits)),
                    exponent - kSignificantBits);
}

}  // namespace

std::vector<double> read_factors(const void* array, std::size_t count, Storage storage,
                                 Narrowing narrowing) {
  std::vector<double> factors(count);
  for (std::size_t i = 0; i < count; ++i) factors[i] = narrow(read(array, i, storage), narrowing);
  return factors;
}

void write_result(void* array, std::size_t index, Storage storage, double result) {
  const auto value = static_cast<float>(result);
  if (storage == Storage::f32) {
    static_cast<float*>(array)[index] = value;
  } else if (storage == Storage::f16) {
    static_cast<__half*>(array)[index] = __float2half_rn(value);
  } else {
    static_cast<__nv_bfloat16*>(array)[index] = __float2bfloat16_rn(value);
  }
}

}  // namespace simulated_gpu
