#pragma once

// Kernels that reduce along their rows. A block's threads in x are one team.

#include "kernels/cuda/sum.h"
#include "kernels/team.h"

namespace trainer::kernels {

/// A power of two of threads. A block has whole warps, and a team of several warps has the block.
struct TeamThreads {
  static constexpr bool kAlignsStretches = true;

  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }

  /// Every member gets the same bits.
  template <class How>
  __device__ static float combine(float value, How how) {
    for (int step = 1; step < size() && step < kWarpThreads; step *= 2) {
      value = how(value, __shfl_xor_sync(~0U, value, step));
    }
    if (size() <= kWarpThreads) return value;

    __shared__ float of_warps[kSumThreads / kWarpThreads];
    if (rank() % kWarpThreads == 0) of_warps[rank() / kWarpThreads] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < size() / kWarpThreads; ++warp) value = how(value, of_warps[warp]);
    __syncthreads();
    return value;
  }
};

template <class Instance>
using Team = AlongRow<Instance::kLanes, TeamThreads>;

template <class Kernel, class Instance>
__global__ void __launch_bounds__(kSumThreads) map_rows(Kernel kernel, Extent extent) {
  Instance::assume(kernel);
  kernel.run(Team<Instance>({}, extent, static_cast<int>(blockIdx.x * blockDim.y + threadIdx.y)));
}

template <class Kernel, class Instance>
__global__ void __launch_bounds__(kSumThreads)
    sum_rows(Kernel kernel, Extent extent, SumScratch* scratch) {
  Instance::assume(kernel);
  Terms<1> own{};
  for (unsigned first = blockIdx.y * blockDim.y; first < static_cast<unsigned>(extent.rows);
       first += gridDim.y * blockDim.y) {
    const Team<Instance> team({}, extent, static_cast<int>(first + threadIdx.y));
    const auto terms = kernel.terms(team);
    if (team.leads()) own = own + Terms<1>{{{terms.first[0]}}, {{terms.second[0]}}};
  }
  finish_sums(kernel, own, 1, 1, scratch);
}

/// Returns launch(instance, block), with a team in which each thread has a few stretches.
template <class Kernel, class Launch>
cudaError_t with_teams(Extent extent, const Kernel& kernel, Launch launch) {
  // In a narrow row most lanes of a wide stretch would be idle. An odd step rules those out.
  constexpr int kNarrowestWideRow = 32;
  const int step = extent.columns < kNarrowestWideRow ? 1 : 0;
  return with_instance(kernel, step, [&](auto instance) {
    constexpr int kStretchesPerThread = 4;
    const int stretches = extent.columns / decltype(instance)::kLanes;
    const int team = power_of_two_for(blocks_for(stretches, kStretchesPerThread), 1, kSumThreads);
    if (team > kWarpThreads) return launch(instance, dim3(team));
    return launch(instance, dim3(team, power_of_two_for(extent.rows, kWarpThreads / team,
                                                        kBlockThreads / team)));
  });
}

template <class Kernel>
cudaError_t start_team_map(cudaStream_t stream, Extent extent, const Kernel& kernel) {
  if (extent.rows == 0 || extent.columns == 0) return cudaSuccess;
  return with_teams(extent, kernel, [&](auto instance, dim3 block) {
    return start(map_rows<Kernel, decltype(instance)>,
                 dim3(blocks_for(extent.rows, static_cast<int>(block.y))), block, stream, kernel,
                 extent);
  });
}

template <class Kernel>
cudaError_t start_team_sum(cudaStream_t stream, Extent extent, const Kernel& kernel,
                           SumScratch* scratch) {
  // Each leaves only two partial sums, so there can be enough to keep all of a large card busy.
  constexpr int kMostBlocks = 2048;
  static_assert(2 * kMostBlocks <= SumScratch::kPartials);
  return with_teams(extent, kernel, [&](auto instance, dim3 block) {
    const int blocks =
        std::clamp(blocks_for(extent.rows, static_cast<int>(block.y)), 1, kMostBlocks);
    return start(sum_rows<Kernel, decltype(instance)>, dim3(1, blocks), block, stream, kernel,
                 extent, scratch);
  });
}

}  // namespace trainer::kernels
