#include "gpu/gpu_under_test.h"

namespace trainer::testing {

std::unique_ptr<GpuPlatform> load_gpus_under_test() { return load_cuda_module(); }

}  // namespace trainer::testing
