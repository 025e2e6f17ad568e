#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "comm/placement.h"
#include "comm/world.h"
#include "device/gpu_platform.h"
#include "runtime/hardware.h"

namespace trainer {

/// What a rank computes on.
struct RankInfo {
  std::string host, device, device_name;
  int threads = 1;
  std::int64_t memory_bytes = 0;
};

/// This rank's device, and its channels to the others. All ranks make one together.
class Session {
 public:
  /// Says what each rank got. `command` is the one to suggest where hardware goes unused.
  Session(World& world, Log& log, const Hardware& hardware, const GpuLoader& load_gpus,
          const std::string& command);

  World& world() const { return world_; }
  Log& log() const { return log_; }
  Device& device() const { return *device_; }
  const Hardware& hardware() const { return hardware_; }
  Precision precision() const { return precision_; }
  const RankReports& reports() const { return reports_; }
  const std::vector<RankInfo>& ranks() const { return ranks_; }
  /// Null on the CPU.
  const GpuPlatform* gpu_platform() const { return platform_.get(); }
  int gpu_index() const { return gpu_index_; }
  /// Set where this rank looked for a GPU and found none.
  const std::optional<Error>& why_no_gpu() const { return why_no_gpu_; }

  enum class Purpose { gradients, statistics };
  /// The first call opens the channel, and proves it by all-reduces of up to `bytes`. After them
  /// NCCL has taken its memory. All ranks call it together, and there must be two.
  Collective& channel(Purpose purpose, std::size_t bytes);
  bool uses_nccl() const { return uses_nccl_; }
  /// Set where NCCL was tried, and MPI has taken its place.
  const std::optional<Error>& nccl_failure() const { return nccl_failure_; }

  /// Passes on what any rank's back end has had to fall back on.
  void report_notices();

  /// After an error that the other ranks do not share: nothing waits for them any more.
  void abandon();

 private:
  RankReport survey(const GpuLoader& load_gpus);
  void open_gpu();
  void open_cpu();
  void introduce_ranks();
  std::unique_ptr<Collective> open_nccl(std::size_t bytes);
  std::size_t largest_test_all_reduce(std::size_t bytes);
  std::unique_ptr<Collective> open_mpi();

  World& world_;
  Log& log_;
  Hardware hardware_;
  Precision precision_ = Precision::fp32;
  int threads_ = 1;
  int gpu_index_ = 0;
  bool uses_nccl_ = false;
  std::optional<Error> why_no_gpu_, nccl_failure_;
  Names reported_notices_;
  RankReports reports_;
  std::vector<RankInfo> ranks_;
  std::vector<GpuInfo> visible_gpus_;
  std::unique_ptr<GpuPlatform> platform_;
  std::unique_ptr<Device> device_;
  std::map<Purpose, std::unique_ptr<Collective>> channels_;
};

}  // namespace trainer
