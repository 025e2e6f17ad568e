#pragma once

// Sums down columns, in one launch. Threads and blocks in y share the rows. Each block leaves its
// sums in scratch memory, and whichever ends last adds them all in the order of the blocks. So the
// result does not depend on the timing, nor on the card.

#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/start.h"

namespace trainer::kernels {

inline constexpr int kSumThreads = 512;
/// About two for each multiprocessor of a large card. More would lengthen the last block's work.
inline constexpr int kSumBlocks = 256;
/// A block's part of the columns: at least a line of the cache.
inline constexpr int kSumTileColumns = 64;

struct SumScratch {
  static constexpr int kPartials = kSumBlocks * 2 * kSumTileColumns;
  /// For each tile of columns, its blocks that have ended. The last one leaves zero here.
  unsigned ended[kSumBlocks];
  float partials[kPartials];
};
static_assert(sizeof(SumScratch) <= kSumScratchBytes);

/// Adds the terms of all threads that have the same x and the same block in x, and finishes their
/// columns. A block has at least 2 N threads in y.
template <class Kernel, int N>
__device__ void finish_sums(const Kernel& kernel, const Terms<N>& own, int width, int columns,
                            SumScratch* scratch) {
  // Four more keep the threads of a warp on different banks.
  __shared__ float terms[2 * N][kSumThreads + 4];
  __shared__ float parts[kSumThreads];
  __shared__ bool is_last;
  const auto threads = static_cast<int>(blockDim.x * blockDim.y);
  const auto self = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  TRAINER_LANE_LOOP
  for (int l = 0; l < N; ++l) {
    terms[l][self] = own.first[l];
    terms[N + l][self] = own.second[l];
  }
  __syncthreads();

  // The block has `tile` first sums and as many second ones. Its threads take them in turn.
  const int tile = width * N;
  const int count = 2 * tile;
  const int column = self % tile;
  const float* own_terms = terms[self % count / tile * N + column % N] + column / N;
  float part = 0;
  for (int y = self / count; y < threads / width; y += threads / count) {
    part += own_terms[std::ptrdiff_t{y} * width];
  }

  float first = 0;
  float second = 0;
  const auto add_parts = [&] {
    parts[self] = part;
    __syncthreads();
    first = second = 0;
    for (int t = self; self < tile && t < threads; t += count) {
      first += parts[t];
      second += parts[t + tile];
    }
  };
  add_parts();

  if (const auto blocks = static_cast<int>(gridDim.y); blocks > 1) {
    float* partials = scratch->partials + std::size_t{blockIdx.x} * blocks * count;
    if (self < tile) {
      partials[blockIdx.y * count + self] = first;
      partials[blockIdx.y * count + tile + self] = second;
      __threadfence();
    }
    __syncthreads();
    if (self == 0) {
      is_last = atomicInc(&scratch->ended[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
      __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    part = 0;
    TRAINER_UNROLLED
    for (int i = self; i < blocks * count; i += threads) part += __ldcg(partials + i);
    add_parts();
  }

  const int first_column = static_cast<int>(blockIdx.x) * tile;
  if (self < tile && self < columns - first_column) {
    kernel.finish(first_column + self, first, second);
  }
}

template <class Kernel, class Instance>
__global__ void __launch_bounds__(kSumThreads, 2)
    sum_columns(Kernel kernel, Extent extent, SumScratch* scratch) {
  constexpr int kLanes = Instance::kLanes;
  Instance::assume(kernel);
  const unsigned column = (blockIdx.x * blockDim.x + threadIdx.x) * kLanes;
  const unsigned rows = column < static_cast<unsigned>(extent.columns) ? extent.rows : 0;
  const unsigned step = gridDim.y * blockDim.y;
  const auto terms_of = [&](unsigned row) {
    return kernel.template terms<kLanes>({static_cast<int>(row), static_cast<int>(column),
                                          static_cast<int>(row * extent.columns + column)});
  };

  Terms<kLanes> own{};
  unsigned row = blockIdx.y * blockDim.y + threadIdx.y;
  // Four rows at once, so that their loads are in flight together.
  for (; row + 3 * step < rows; row += 4 * step) {
    TRAINER_LANE_LOOP
    for (unsigned r = 0; r < 4; ++r) own = own + terms_of(row + r * step);
  }
  for (; row < rows; row += step) own = own + terms_of(row);
  finish_sums(kernel, own, static_cast<int>(blockDim.x), extent.columns, scratch);
}

template <class Kernel>
cudaError_t start_sum(cudaStream_t stream, Extent extent, const Kernel& kernel,
                      SumScratch* scratch) {
  return with_instance(kernel, extent.columns, [&](auto instance) {
    constexpr int kLanes = decltype(instance)::kLanes;
    constexpr int kRowsPerThread = 4;
    const int width = power_of_two_for(extent.columns / kLanes, 1,
                                       std::min(kSumTileColumns / kLanes, kWarpThreads));
    const int height =
        power_of_two_for(extent.rows / kRowsPerThread, 2 * kLanes, kSumThreads / width);
    const int tiles = blocks_for(extent.columns, width * kLanes);
    const int blocks =
        std::clamp(extent.rows / (height * kRowsPerThread), 1, std::max(kSumBlocks / tiles, 1));
    return start(sum_columns<Kernel, decltype(instance)>, dim3(tiles, blocks), dim3(width, height),
                 stream, kernel, extent, scratch);
  });
}

}  // namespace trainer::kernels
