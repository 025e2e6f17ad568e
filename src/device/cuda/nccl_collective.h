#pragma once

#include <memory>
#include <string>

#include "device/cuda/cuda_device.h"

namespace trainer {

std::string nccl_version();
bool nccl_blocks();
void require_nccl_for(const GpuInfo& gpu);
std::string new_nccl_id();

/// A communicator of its own, on a stream beside the compute stream.
std::unique_ptr<Collective> join_nccl(CudaDevice& device, const std::string& id, int rank,
                                      int ranks, Waiter& waiter);

}  // namespace trainer
