// The product's CUDA kernels, compiled for the host.

#include "simulated_gpu/kernel_language.h"
#include "simulated_gpu/settings.h"

// After the language that it is written in.
#include "kernels/cuda/launch.cu"  // NOLINT(bugprone-suspicious-include)
#include "kernels/cuda/repack.cu"  // NOLINT(bugprone-suspicious-include)

template <class... Arguments>
cudaError_t trainer::kernels::start(void (*kernel)(Arguments...), dim3 grid, dim3 block,
                                    cudaStream_t stream, Arguments... arguments) {
  if (simulated_gpu::settings().has_real_nvrtc) {
    simulated_gpu::started_kernels().push_back(reinterpret_cast<void*>(kernel));
  }
  return simulated_gpu::launch(kernel, grid, block, stream, arguments...);
}

void trainer::kernels::check_wide_access(const void* address, std::size_t alignment) {
  simulated_gpu::require(
      reinterpret_cast<std::uintptr_t>(address) % alignment == 0 || !simulated_gpu::is_in_kernel(),
      "a wide access at a misaligned address");
}
