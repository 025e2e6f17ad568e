#pragma once

// Which cards this build and the libraries that it has found can serve.

#include <string>

#include "device/gpu_platform.h"

namespace trainer {

/// 12080 is "12.8".
std::string dotted_cuda(int version);
std::string cudnn_version();

/// Refuses by name what would otherwise fail in the middle of a step.
void require_supported(const GpuInfo& gpu, Precision precision);

}  // namespace trainer
