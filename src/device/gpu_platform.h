#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/waiter.h"
#include "device/collective.h"
#include "device/device.h"

namespace trainer {

struct GpuInfo {
  std::string uuid;
  std::string name;
  int capability = 0;  ///< 86 for compute capability 8.6.
  std::size_t memory_bytes = 0;
};

inline constexpr std::array<const char*, 3> kDescribedCards{"rtx4090", "h100", "b200"};

/// What cuDNN would do on a card that is not there.
class DescribedGpu {
 public:
  virtual ~DescribedGpu() = default;
  /// Such as "an H100".
  virtual std::string name() const = 0;
  /// Nothing for an epilogue that it would not apply.
  virtual std::optional<std::size_t> workspace_bytes(const Convolution& convolution,
                                                     const Epilogue& epilogue) = 0;
  /// Nothing where it would run the plain definition.
  virtual std::optional<std::size_t> workspace_bytes(const Attention& attention) = 0;
  /// The fallbacks that it would take.
  virtual Names notices() const = 0;
};

/// All that the CUDA module offers. Nothing outside the module sees an NVIDIA header.
class GpuPlatform {
 public:
  virtual ~GpuPlatform() = default;

  /// Such as "driver 13.0, CUDA 13.0, cuDNN 9.19.0, NCCL 2.28.9".
  virtual std::string versions() const = 0;

  /// The GPUs that this process may use. It creates a context on none of them.
  virtual std::vector<GpuInfo> list() const = 0;

  /// Refuses a card that this build, its libraries or the precision do not fit.
  virtual std::unique_ptr<Device> open(int index, const DeviceOptions& options) const = 0;

  /// One of kDescribedCards. It needs no driver.
  virtual std::unique_ptr<DescribedGpu> describe(std::size_t card,
                                                 const DeviceOptions& options) const = 0;

  /// Rank 0 makes an id, and every rank joins with it and with a device from `open`.
  virtual std::string new_communicator_id() const = 0;
  virtual std::unique_ptr<Collective> join(Device& device, const std::string& id, int rank,
                                           int ranks, Waiter& waiter) const = 0;
  /// Whether joining and the first all-reduces wait inside NCCL, out of the waiter's reach.
  virtual bool joining_blocks() const = 0;
};

/// It and `list` throw an InputError where this machine has no CUDA, and a RunError where it has a
/// broken one. The cause continues "... because".
using GpuLoader = std::function<std::unique_ptr<GpuPlatform>()>;

/// The product's loader. It opens the CUDA module, and with it NVIDIA's libraries, only where a
/// driver is installed: they cost 200 MB in each rank.
std::unique_ptr<GpuPlatform> load_cuda_module();
/// For `describe`, and so also without a driver.
std::unique_ptr<GpuPlatform> load_cuda_libraries();

}  // namespace trainer

/// The CUDA module's one exported function. The caller owns the result.
extern "C" [[gnu::visibility("default")]] trainer::GpuPlatform* trainer_create_gpu_platform();
