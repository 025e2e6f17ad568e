#pragma once

#include <functional>

namespace simulated_gpu {

/// Runs `body` for each of a block's threads, each until it ends or reaches a barrier, in the
/// order of their numbers. `enter` is told whenever a thread starts or goes on.
void run_block(unsigned threads, const std::function<void(unsigned)>& enter,
               const std::function<void()>& body);

/// Returns when all threads of the block have called it.
void wait_at_barrier();

}  // namespace simulated_gpu
