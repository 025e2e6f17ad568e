#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "device/gpu_platform.h"

namespace trainer {
namespace {

Path find_module() {
  Path module = module_path("libtrainer_cuda.so");
  if (std::filesystem::exists(module)) return module;
  throw InputError("this trainer was built without CUDA",
                   "Install the CUDA toolkit, cuDNN and NCCL, and build it again.");
}

}  // namespace

std::unique_ptr<GpuPlatform> load_cuda_module() {
  // Neither library is ever closed: the driver does not survive that.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw InputError("no NVIDIA driver is installed",
                     "Install the driver, and check it with nvidia-smi.");
  }
  return load_cuda_libraries();
}

std::unique_ptr<GpuPlatform> load_cuda_libraries() {
  void* module = dlopen(find_module().c_str(), RTLD_NOW);
  void* create = module ? dlsym(module, "trainer_create_gpu_platform") : nullptr;
  if (create == nullptr) {
    throw RunError(fmt::format("the CUDA libraries cannot be loaded ({})", dlerror()),
                   "Add the folders of CUDA, NVRTC, cuDNN and NCCL to LD_LIBRARY_PATH.");
  }
  return std::unique_ptr<GpuPlatform>(
      reinterpret_cast<decltype(&trainer_create_gpu_platform)>(create)());
}

}  // namespace trainer
