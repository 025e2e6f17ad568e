#pragma once

#include <cstdint>
#include <functional>

namespace simulated_gpu {

inline constexpr unsigned kWarpLanes = 32;

/// Runs `body` for each of a block's threads, each until it ends or must wait, in the order of
/// their numbers or in reverse. A warp runs as far ahead of the others as it may. `enter` is told
/// whenever a thread starts or goes on.
void run_block(unsigned threads, bool reversed, const std::function<void(unsigned)>& enter,
               const std::function<void()>& body);

bool is_in_kernel();

/// The running thread's place in its warp.
unsigned own_lane();

/// Returns when all threads of the block have called it.
void wait_at_barrier();

/// What the lanes of a warp must agree on when they meet.
struct WarpCall {
  unsigned mask;
  int line;  ///< In the kernel's source. Before Volta, lanes cannot meet at different places.

  bool operator==(const WarpCall&) const = default;
};

struct Exchanged {
  std::uint64_t value;  ///< What the source lane gave.
  unsigned ballot;      ///< The lanes that gave anything but zero.
};

/// Returns when all lanes of the mask have made the same call.
Exchanged meet_in_warp(WarpCall call, std::uint64_t value, unsigned source_lane);

}  // namespace simulated_gpu
