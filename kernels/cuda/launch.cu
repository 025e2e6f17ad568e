// The project's two CUDA kernels, instantiated for every entry of the kernel lists. They use no
// PTX and no CUB, so that this file also compiles for the host, where the tests run it.

#include <algorithm>

#include "kernels/cuda/launch.h"

namespace trainer::kernels {

/// Every kernel starts here. A host build supplies its own definition.
template <class... Arguments>
cudaError_t start(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                  Arguments... arguments)
#ifdef __CUDACC__
{
  kernel<<<grid, block, 0, stream>>>(arguments...);
  return cudaGetLastError();
}
#else
    ;
#endif

namespace {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;

int blocks_for(int items, int per_block) { return (items - 1) / per_block + 1; }

/// One thread a position. Neighbouring threads touch neighbouring addresses.
template <class Kernel>
__global__ void map_positions(Kernel kernel, int count, Divisor columns) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= static_cast<unsigned>(count)) return;
  const auto index = static_cast<int>(thread);
  int row = index;
  const int column = columns.take_digit(row);
  run_at<1>(kernel, {row, column, index});
}

/// Threads in x take columns. Threads and blocks in y share the rows, and add up in a fixed tree,
/// so a sum needs no atomics and is repeatable. With several blocks in y, each leaves its sums in
/// `partials` for a second launch.
template <class Kernel>
__global__ void sum_columns(Kernel kernel, Extent extent, float* partials) {
  __shared__ float firsts[kBlockThreads];
  __shared__ float seconds[kBlockThreads];
  const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
  const bool has_column = column < static_cast<unsigned>(extent.columns);

  float first = 0;
  float second = 0;
  const unsigned rows = has_column ? extent.rows : 0;
  for (unsigned row = blockIdx.y * blockDim.y + threadIdx.y; row < rows;
       row += gridDim.y * blockDim.y) {
    const Position at{static_cast<int>(row), static_cast<int>(column),
                      static_cast<int>(row * extent.columns + column)};
    const Terms<1> terms = terms_at<1>(kernel, at);
    first += terms.first[0];
    second += terms.second[0];
  }

  const unsigned self = threadIdx.y * blockDim.x + threadIdx.x;
  firsts[self] = first;
  seconds[self] = second;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y < half) {
      firsts[self] += firsts[self + half * blockDim.x];
      seconds[self] += seconds[self + half * blockDim.x];
    }
  }

  if (threadIdx.y != 0 || !has_column) return;
  if (gridDim.y == 1) {
    kernel.finish(static_cast<int>(column), firsts[self], seconds[self]);
  } else {
    float* pair = partials + std::size_t{2} * (blockIdx.y * extent.columns + column);
    pair[0] = firsts[self];
    pair[1] = seconds[self];
  }
}

/// The second launch: sums the first one's partials, and finishes for its kernel.
template <class Kernel>
struct SumPartials {
  Kernel kernel;
  const float* partials;

  template <int N>
  TRAINER_INLINE Terms<1> terms(Position at) const {
    const float* pair = partials + std::size_t{2} * at.index;
    return {{{pair[0]}}, {{pair[1]}}};
  }
  TRAINER_INLINE void finish(int column, float first, float second) const {
    kernel.finish(column, first, second);
  }
};

template <class Kernel>
cudaError_t start_sum(cudaStream_t stream, Extent extent, const Kernel& kernel, float* scratch) {
  int width = 1;
  while (width < std::min(extent.columns, kWarpThreads)) width *= 2;
  const int height = kBlockThreads / width;
  const dim3 block(width, height);
  const int column_blocks = blocks_for(extent.columns, width);

  // Enough blocks to fill a large card, as long as each thread has several rows to add.
  constexpr int kEnoughBlocks = 1024;
  constexpr int kRowsPerThread = 16;
  static_assert(sizeof(float) * 2 * kEnoughBlocks * kWarpThreads <= kSumScratchBytes);
  const int row_blocks = std::clamp(extent.rows / (height * kRowsPerThread), 1,
                                    std::max(kEnoughBlocks / column_blocks, 1));

  const cudaError_t status = start(sum_columns<Kernel>, dim3(column_blocks, row_blocks), block,
                                   stream, kernel, extent, scratch);
  if (status != cudaSuccess || row_blocks == 1) return status;
  return start(sum_columns<SumPartials<Kernel>>, dim3(column_blocks), block, stream,
               SumPartials<Kernel>{kernel, scratch}, Extent{row_blocks, extent.columns}, scratch);
}

template <class Kernel>
cudaError_t start_map(cudaStream_t stream, Extent extent, const Kernel& kernel) {
  const int count = extent.rows * extent.columns;
  if (count == 0) return cudaSuccess;  // An empty grid is an error.
  return start(map_positions<Kernel>, dim3(blocks_for(count, kBlockThreads)), dim3(kBlockThreads),
               stream, kernel, count, Divisor(extent.columns));
}

}  // namespace

cudaError_t launch_map(cudaStream_t stream, Extent extent, const MapKernel& kernel) {
  return std::visit([&](const auto& one) { return start_map(stream, extent, one); }, kernel);
}

cudaError_t launch_sum(cudaStream_t stream, Extent extent, const SumKernel& kernel,
                       float* scratch) {
  return std::visit([&](const auto& one) { return start_sum(stream, extent, one, scratch); },
                    kernel);
}

}  // namespace trainer::kernels
