#pragma once

#include "device/gpu_platform.h"

namespace trainer {

/// For GpuPlatform::describe.
std::unique_ptr<DescribedGpu> describe_to_cudnn(std::size_t card, const DeviceOptions& options);

}  // namespace trainer
