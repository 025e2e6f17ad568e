#pragma once

// As much of CUDA C++ as the project's kernels use, for a host compiler.

#include <cuda_runtime_api.h>

#include <array>
#include <concepts>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>

#include "simulated_gpu/fibers.h"
#include "simulated_gpu/memory.h"

namespace simulated_gpu {

/// A shuffle's `width` cuts the warp into groups.
unsigned first_lane_of_group(int width);

/// A lane whose source lies beyond its group keeps its own value.
template <class Value>
Value shuffle(WarpCall call, Value value, unsigned source_lane, int width) {
  static_assert(std::is_arithmetic_v<Value> && sizeof value >= 4 && sizeof value <= 8);
  if (source_lane >= first_lane_of_group(width) + width) source_lane = own_lane();
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = meet_in_warp(call, bits, source_lane).value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace simulated_gpu

// NOLINTBEGIN(readability-identifier-naming)
#undef __global__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __launch_bounds__(...)
// One block runs at a time, and finds what the last one left.
#define __shared__ static

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

inline void __syncthreads() { simulated_gpu::wait_at_barrier(); }

inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE()) {
  simulated_gpu::meet_in_warp({mask, line}, 0, simulated_gpu::own_lane());
}
inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return simulated_gpu::meet_in_warp({mask, line}, vote != 0 ? 1 : 0, simulated_gpu::own_lane())
      .ballot;
}
template <class Value>
Value __shfl_sync(unsigned mask, Value value, int lane, int width = 32,
                  int line = __builtin_LINE()) {
  const unsigned source = simulated_gpu::first_lane_of_group(width) + (lane & (width - 1));
  return simulated_gpu::shuffle({mask, line}, value, source, width);
}
template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int bits, int width = 32,
                      int line = __builtin_LINE()) {
  return simulated_gpu::shuffle({mask, line}, value, simulated_gpu::own_lane() ^ bits, width);
}
template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned distance, int width = 32,
                       int line = __builtin_LINE()) {
  return simulated_gpu::shuffle({mask, line}, value, simulated_gpu::own_lane() + distance, width);
}

// One thread runs at a time, and sees every earlier write. There are no atomics on floats, whose
// sums would depend on the order.
inline void __threadfence() {}
template <class Value>
Value __ldg(const Value* from) {
  return *from;
}
template <class Value>
Value __ldcg(const Value* from) {
  return *from;
}
template <std::integral Integer>
Integer atomicAdd(Integer* to, std::type_identity_t<Integer> value) {
  return std::exchange(*to, *to + value);
}
inline unsigned atomicInc(unsigned* to, unsigned last) {
  return std::exchange(*to, *to >= last ? 0 : *to + 1);
}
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
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an argument may be a pointer
  static_assert((sizeof(Arguments) + ... + 0) <= 4096, "older cards take 4 KiB of arguments");
  (check_argument(arguments), ...);
  return launch_threads(grid, block, stream, [=] { kernel(arguments...); });
}

}  // namespace simulated_gpu
