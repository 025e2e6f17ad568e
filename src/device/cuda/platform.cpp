// The CUDA module's entry: which cards there are, and whether this build can use them.

#include <fmt/format.h>

#include "device/cuda/cuda_device.h"
#include "device/cuda/described_gpu.h"
#include "device/cuda/nccl_collective.h"
#include "device/cuda/runtime_compiler.h"
#include "device/cuda/versions.h"

namespace trainer {
namespace {

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

class CudaPlatform : public GpuPlatform {
 public:
  std::string versions() const override {
    return fmt::format("driver for CUDA {}, CUDA {}, cuDNN {}, NCCL {}, NVRTC {}",
                       dotted_cuda(driver_version()), dotted_cuda(CUDART_VERSION), cudnn_version(),
                       nccl_version(), nvrtc_version());
  }

  std::vector<GpuInfo> list() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return {};
    if (status == cudaErrorInsufficientDriver) {
      throw RunError(fmt::format("the NVIDIA driver serves CUDA {}, but this build needs {}",
                                 dotted_cuda(driver_version()), dotted_cuda(CUDART_VERSION)),
                     "Update the driver, or build with an older CUDA (see docs/gpu.md).");
    }
    if (status != cudaSuccess) {
      throw RunError(fmt::format("CUDA does not start ({})", cudaGetErrorString(status)),
                     "Check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES.");
    }
    std::vector<GpuInfo> gpus;
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, index), "listing the GPUs");
      std::string uuid;
      for (const char byte : properties.uuid.bytes) {
        uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
      }
      gpus.push_back({uuid, properties.name, properties.major * 10 + properties.minor,
                      properties.totalGlobalMem});
    }
    return gpus;
  }

  std::unique_ptr<Device> open(int index, const DeviceOptions& options) const override {
    const GpuInfo gpu = list().at(index);
    require_supported(gpu, options.precision);
    return std::make_unique<CudaDevice>(index, gpu, options);
  }

  std::unique_ptr<DescribedGpu> describe(std::size_t card,
                                         const DeviceOptions& options) const override {
    return describe_to_cudnn(card, options);
  }

  bool joining_blocks() const override { return nccl_blocks(); }

  std::string new_communicator_id() const override { return new_nccl_id(); }

  std::unique_ptr<Collective> join(Device& device, const std::string& id, int rank, int ranks,
                                   Waiter& waiter) const override {
    auto& gpu = dynamic_cast<CudaDevice&>(device);
    require_nccl_for(list().at(gpu.index()));
    return join_nccl(gpu, id, rank, ranks, waiter);
  }
};

}  // namespace
}  // namespace trainer

trainer::GpuPlatform* trainer_create_gpu_platform() { return new trainer::CudaPlatform; }
