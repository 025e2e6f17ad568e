#pragma once

// Kernels whose positions are independent of each other.

#include "kernels/cuda/start.h"
#include "kernels/launcher.h"

namespace trainer::kernels {

/// Neighbouring threads touch neighbouring addresses.
template <class Kernel, class Instance>
__global__ void map_positions(Kernel kernel, int threads, Divisor threads_per_row) {
  constexpr int kLanes = Instance::kLanes;
  Instance::assume(kernel);
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= static_cast<unsigned>(threads)) return;
  int row = static_cast<int>(thread);
  const int column = threads_per_row.take_digit(row) * kLanes;
  run_at<kLanes>(kernel, {row, column, static_cast<int>(thread) * kLanes});
}

template <class Kernel>
cudaError_t start_map(cudaStream_t stream, Extent extent, const Kernel& kernel) {
  if (extent.rows == 0 || extent.columns == 0) return cudaSuccess;  // An empty grid is an error.
  return with_instance(kernel, extent.columns, [&](auto instance) {
    using Instance = decltype(instance);
    const int threads_per_row = extent.columns / Instance::kLanes;
    const int threads = extent.rows * threads_per_row;
    return start(map_positions<Kernel, Instance>, dim3(blocks_for(threads, kBlockThreads)),
                 dim3(kBlockThreads), stream, kernel, threads, Divisor(threads_per_row));
  });
}

struct ThreadBlock {
  template <class Visit>
  __device__ void for_each(int begin, int end, Visit visit) const {
    for (int i = begin + static_cast<int>(threadIdx.x); i < end;
         i += static_cast<int>(blockDim.x)) {
      visit(i);
    }
    __syncthreads();
  }
};

inline constexpr int kMostBlockThreads = 1024;

template <class Kernel>
__global__ void __launch_bounds__(kMostBlockThreads) map_rows_by_blocks(Kernel kernel) {
  kernel.run(ThreadBlock{}, static_cast<int>(blockIdx.x));
}

template <class Kernel>
cudaError_t start_blocks(cudaStream_t stream, Extent extent, const Kernel& kernel) {
  if (extent.rows == 0) return cudaSuccess;
  const int threads = power_of_two_for(extent.columns / 4, kWarpThreads, kMostBlockThreads);
  return start(map_rows_by_blocks<Kernel>, dim3(extent.rows), dim3(threads), stream, kernel);
}

}  // namespace trainer::kernels
