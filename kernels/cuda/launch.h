#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/launcher.h"

namespace trainer::kernels {

/// Device memory that `launch_sum` needs, for one stream.
inline constexpr std::size_t kSumScratchBytes = 256U << 10U;

cudaError_t launch_map(cudaStream_t stream, Extent extent, const MapKernel& kernel);
cudaError_t launch_sum(cudaStream_t stream, Extent extent, const SumKernel& kernel, float* scratch);

}  // namespace trainer::kernels
