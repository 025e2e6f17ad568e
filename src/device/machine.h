#pragma once

#include "device/gpu_platform.h"
#include "plan/fitting.h"

namespace trainer {

/// It asks the device's libraries for their workspaces, so the device must outlive it.
Machine machine_of(Device& device, int threads);

/// What a plan may take of what is free now.
std::size_t usable_bytes(const Device& device, std::int64_t ranks_on_host);

/// A GPU that is not there. Its workspaces are estimates.
Machine absent_gpu();
/// The same, with cuDNN's own workspaces and epilogues. The GPU must outlive it.
Machine machine_of(DescribedGpu& gpu);

/// What the CUDA context and NVIDIA's libraries take of a card, beside the plan.
inline constexpr std::size_t kCudaContextBytes = std::size_t{512} << 20U;
/// And each of NCCL's communicators: the most that users report with NVLink. A run need not guess.
inline constexpr std::size_t kCommunicatorBytes = std::size_t{660} << 20U;

/// What NVIDIA's libraries take of the host.
inline constexpr std::size_t kCudaHostBytes = std::size_t{1} << 30U;
/// What the program, its libraries and its loader take of a host.
inline constexpr std::size_t kProcessBytes = std::size_t{120} << 20U;

}  // namespace trainer
