#include "gpu/gpu_under_test.h"

namespace trainer::testing {

std::unique_ptr<GpuPlatform> load_gpus_under_test() {
  return std::unique_ptr<GpuPlatform>(trainer_create_gpu_platform());
}

}  // namespace trainer::testing
