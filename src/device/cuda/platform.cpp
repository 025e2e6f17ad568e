// The CUDA module's entry: which cards there are, and whether this build can use them.

#include <fmt/format.h>

#include "device/cuda/cuda_device.h"
#include "device/cuda/described_gpu.h"
#include "device/cuda/nccl_collective.h"
#include "device/cuda/runtime_compiler.h"

namespace trainer {
namespace {

std::string dotted_capability(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

std::string dotted_cuda(int version) {
  return fmt::format("{}.{}", version / 1000, version / 10 % 100);
}

std::string cudnn_version() {
  // The scale changed with cuDNN 9: 8907 is 8.9.7, and 91900 is 9.19.0.
  const std::size_t version = cudnnGetVersion();
  const std::size_t major = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

void require_supported(const GpuInfo& gpu, Precision precision) {
  const std::string card =
      fmt::format("{} has compute capability {}", gpu.name, dotted_capability(gpu.capability));
  // cuDNN 9.11 dropped everything before Turing.
  const int oldest = std::max(TRAINER_OLDEST_CAPABILITY, cudnnGetVersion() >= 91100 ? 75 : 50);
  if (gpu.capability < oldest) {
    throw InputError(
        fmt::format("{}, but this build (CUDA {}, cuDNN {}) needs {} or newer.", card,
                    dotted_cuda(CUDART_VERSION), cudnn_version(), dotted_capability(oldest)),
        gpu.capability >= 60
            ? "Build with CUDA 12 and cuDNN 9.10 or older (see docs/gpu.md), or pass --device cpu."
            : "Hide this card with CUDA_VISIBLE_DEVICES, or pass --device cpu.");
  }
  // Before Volta, fp16 is no faster than fp32, and cuDNN has few algorithms for it.
  const int needed = precision == Precision::fp16 ? 70 : (precision == Precision::fp32 ? 0 : 80);
  if (gpu.capability < needed) {
    throw InputError(
        fmt::format("{}, but --precision {} needs {} or newer.", card, name_of(precision),
                    dotted_capability(needed)),
        gpu.capability >= 70 ? "Pass --precision fp16 or fp32." : "Pass --precision fp32.");
  }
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

  std::string new_communicator_id() const override { return new_nccl_id(); }

  std::unique_ptr<Collective> join(Device& device, const std::string& id, int rank, int ranks,
                                   Waiter& waiter) const override {
    return join_nccl(dynamic_cast<CudaDevice&>(device), id, rank, ranks, waiter);
  }
};

}  // namespace
}  // namespace trainer

trainer::GpuPlatform* trainer_create_gpu_platform() { return new trainer::CudaPlatform; }
