#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/launcher.h"

namespace trainer::kernels {

/// Device memory that `launch_sum` needs, for one stream. It must be zero at first, and nothing
/// else may write it.
inline constexpr std::size_t kSumScratchBytes = 256U << 10U;

cudaError_t launch_map(cudaStream_t stream, Extent extent, const MapKernel& kernel);
cudaError_t launch_sum(cudaStream_t stream, Extent extent, const SumKernel& kernel, void* scratch);

// These may take several launches, and add them to the count.
cudaError_t launch_copies(cudaStream_t stream, const std::vector<Copy>& copies,
                          std::int64_t& launches);
cudaError_t launch_scatter(cudaStream_t stream, const ScatterRows& scatter, std::int64_t& launches);

}  // namespace trainer::kernels
