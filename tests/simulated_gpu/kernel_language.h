#pragma once

// As much of CUDA C++ as the project's kernels use, for a host compiler.

#include <cuda_runtime_api.h>

#include <array>
#include <cstring>
#include <functional>
#include <type_traits>

#include "simulated_gpu/fibers.h"
#include "simulated_gpu/memory.h"

// NOLINTBEGIN(readability-identifier-naming)
#undef __global__
#undef __shared__
#define __global__
// One block runs at a time, and finds what the last one left.
#define __shared__ static

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

inline void __syncthreads() { simulated_gpu::wait_at_barrier(); }
// NOLINTEND(readability-identifier-naming)

namespace simulated_gpu {

cudaError_t launch_threads(dim3 grid, dim3 block, cudaStream_t stream, std::function<void()> body);

template <class Argument>
void check_argument([[maybe_unused]] Argument argument) {
  static_assert(std::is_trivially_copyable_v<Argument>, "a launch copies its arguments' bytes");
  // Padding holds whatever was on the stack, old pointers too.
#if __has_builtin(__builtin_clear_padding)
  if constexpr (alignof(Argument) >= alignof(void*)) {
    __builtin_clear_padding(&argument);
    std::array<void*, sizeof argument / sizeof(void*)> words{};
    std::memcpy(words.data(), &argument, sizeof words);
    for (void* word : words) require_no_foreign_pointer(word);
  }
#endif
}

/// kernel<<<grid, block, 0, stream>>>(arguments...), and then cudaGetLastError().
template <class... Arguments>
cudaError_t launch(void (*kernel)(Arguments...), dim3 grid, dim3 block, cudaStream_t stream,
                   Arguments... arguments) {
  static_assert((sizeof(Arguments) + ... + 0) <= 4096, "older cards take 4 KiB of arguments");
  (check_argument(arguments), ...);
  return launch_threads(grid, block, stream, [=] { kernel(arguments...); });
}

}  // namespace simulated_gpu
