#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "simulated_gpu/scheduler.h"

namespace simulated_gpu {

/// Refuses anything but a live stream of the current card.
void require_usable(cudaStream_t stream);

/// Queues work, or adds it to the graph that the stream captures. Either way it must hold its
/// arguments by value.
void enqueue(cudaStream_t stream, std::function<void()> work);
/// The same, for work that is skipped where the arithmetic is off.
void enqueue_arithmetic(cudaStream_t stream, std::function<void()> work);
void enqueue_waiting(cudaStream_t stream, Work work);

bool is_capturing(cudaStream_t stream);
/// The graph that the stream captures, and every executable made from it, holds on to `token`.
void retain_in_graph(cudaStream_t stream, std::shared_ptr<void> token);

/// Refuses `call` on a thread that captures.
void forbid_during_capture(const char* call);

void synchronize(cudaStream_t stream);
/// For a call that waits for the whole device, as freeing memory does.
void synchronize_device(const char* call);

}  // namespace simulated_gpu
