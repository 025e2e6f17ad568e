// Instantiates the project's CUDA kernels for every entry of the kernel lists.

#include "kernels/cuda/copies.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/map.h"
#include "kernels/cuda/scatter.h"
#include "kernels/cuda/sum.h"
#include "kernels/cuda/teams.h"

namespace trainer::kernels {

cudaError_t launch_map(cudaStream_t stream, Extent extent, const MapKernel& kernel) {
  return std::visit(
      [&](const auto& one) {
        using Kernel = std::decay_t<decltype(one)>;
        if constexpr (std::is_same_v<Kernel, CopyStrided>) {
          const Copy copy{extent, one};
          return start_copies(stream, &copy, 1);
        } else if constexpr (kIsTeamKernel<Kernel>) {
          return start_team_map(stream, extent, one);
        } else if constexpr (kIsBlockKernel<Kernel>) {
          return start_blocks(stream, extent, one);
        } else {
          return start_map(stream, extent, one);
        }
      },
      kernel);
}

cudaError_t launch_sum(cudaStream_t stream, Extent extent, const SumKernel& kernel, void* scratch) {
  return std::visit(
      [&](const auto& one) {
        if constexpr (kIsTeamKernel<std::decay_t<decltype(one)>>) {
          return start_team_sum(stream, extent, one, static_cast<SumScratch*>(scratch));
        } else {
          return start_sum(stream, extent, one, static_cast<SumScratch*>(scratch));
        }
      },
      kernel);
}

cudaError_t launch_copies(cudaStream_t stream, const std::vector<Copy>& copies,
                          std::int64_t& launches) {
  cudaError_t status = cudaSuccess;
  for (std::size_t first = 0; first < copies.size() && status == cudaSuccess;
       first += CopyBatch::kMost) {
    ++launches;
    status = start_copies(stream, &copies[first],
                          std::min<std::size_t>(copies.size() - first, CopyBatch::kMost));
  }
  return status;
}

cudaError_t launch_scatter(cudaStream_t stream, const ScatterRows& scatter,
                           std::int64_t& launches) {
  cudaError_t status = cudaSuccess;
  scatter_by_sorting(scatter, [&](Extent extent, const auto& kernel) {
    if (status != cudaSuccess || extent.rows == 0) return;
    ++launches;
    status = start_map(stream, extent, kernel);
  });
  return status;
}

}  // namespace trainer::kernels
