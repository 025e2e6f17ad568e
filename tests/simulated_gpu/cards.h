#pragma once

// A card is known by its place in Settings::cards, whatever CUDA_VISIBLE_DEVICES calls it.

#include <cuda_runtime_api.h>

namespace simulated_gpu {

/// The calling thread's card. As in CUDA, this first creates a context there if there is none.
int current_card();
int capability_of(int card);

/// Refuses `what`, which belongs to `card`, unless that is the current one.
void require_current(int card, const char* what);

/// Returns the error, and leaves it for cudaGetLastError.
cudaError_t fail_with(cudaError_t error);

}  // namespace simulated_gpu
