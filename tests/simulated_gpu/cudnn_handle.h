#pragma once

#include <cudnn.h>

#include "simulated_gpu/numbers.h"
#include "simulated_gpu/settings.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  int card;
  cudaStream_t stream = nullptr;
};

namespace simulated_gpu {

/// For the real library's answer about a descriptor.
inline void described(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "a descriptor that cuDNN cannot read");
}

inline Storage storage_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) return Storage::f32;
  require(type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16, "a type that is not modelled");
  return type == CUDNN_DATA_HALF ? Storage::f16 : Storage::bf16;
}

inline Narrowing narrowing_for(Storage storage, cudnnMathType_t math, int capability) {
  if (storage != Storage::f32 || math == CUDNN_FMA_MATH) return Narrowing::none;
  if (math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION && capability >= 70) return Narrowing::to_f16;
  return capability >= 80 ? Narrowing::to_tf32 : Narrowing::none;
}

}  // namespace simulated_gpu
