#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/cuda/convolution_planner.h"
#include "device/cuda/generated_kernels.h"
#include "device/cuda/nvidia.h"
#include "device/gpu_platform.h"
#include "device/routine_cache.h"
#include "kernels/launcher.h"

namespace trainer {

/// The back end on cuDNN, cuBLASLt and the project's kernels. It makes its GPU the calling thread's
/// current one, and touches no other.
class CudaDevice : public Device, private kernels::Launcher {
 public:
  CudaDevice(int index, const GpuInfo& gpu, const DeviceOptions& options);

  const DeviceInfo& info() const override { return info_; }
  std::size_t free_bytes() const override;
  Buffer allocate_pinned(std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes, Stream which) override;
  void clear(void* memory, std::size_t bytes) override;
  std::unique_ptr<Event> make_event() override;
  std::unique_ptr<Event> make_timer() override;
  kernels::Launcher& launcher() override { return *this; }
  std::shared_ptr<Routine> prepare(const Convolution& convolution,
                                   const Epilogue& epilogue) override;
  std::shared_ptr<Routine> prepare(const Matmul& matmul, const Epilogue& epilogue) override;
  std::shared_ptr<Routine> prepare(const Recurrent& recurrent) override;
  std::shared_ptr<Routine> prepare(const Attention& attention) override;
  std::shared_ptr<Routine> prepare(const Repack& repack) override;
  std::shared_ptr<Routine> prepare(const FusedGroup& group) override {
    return generated_.prepare(group);
  }
  void build_kernels() override { generated_.build(); }
  std::function<void()> capture(const std::function<void()>& enqueue) override;
  void annotate(const std::string& name) override;

  int index() const { return index_; }
  const DeviceOptions& options() const { return options_; }
  cudaStream_t stream(Stream which) const {
    if (which == Stream::compute) return compute_stream_.get();
    return which == Stream::copy ? copy_stream_.get() : offload_stream_.get();
  }
  /// A new stream for collectives. With `shared`, it is the same one each time.
  cudaStream_t collective_stream(bool shared);
  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  ConvolutionPlanner& convolution_planner() { return *convolution_planner_; }
  cublasLtHandle_t cublas() const { return cublas_.get(); }
  std::span<std::byte> cublas_workspace() const { return cublas_workspace_; }

 private:
  Buffer allocate_bytes(std::size_t bytes) override;
  void map(kernels::Extent extent, const kernels::MapKernel& kernel) override;
  void sum(kernels::Extent extent, const kernels::SumKernel& kernel) override;
  void copy_all(const std::vector<kernels::Copy>& copies) override;
  void scatter(const kernels::ScatterRows& rows) override;

  int index_;
  DeviceInfo info_;
  DeviceOptions options_;
  std::string annotation_;
  OwnedStream compute_stream_;
  OwnedStream copy_stream_;
  OwnedStream offload_stream_;
  std::vector<OwnedStream> collective_streams_;
  Buffer scratch_;  ///< Partial sums, then cuBLAS's workspace.
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  std::span<std::byte> cublas_workspace_;
  std::optional<ConvolutionPlanner> convolution_planner_;
  RoutineCache<Convolution, Epilogue> convolutions_;
  RoutineCache<Matmul, Epilogue> products_;
  RoutineCache<Recurrent> recurrences_;
  RoutineCache<Attention> attentions_;
  GeneratedKernels generated_;
};

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Convolution& convolution,
                                      const Epilogue& epilogue);
std::unique_ptr<Routine> make_routine(CudaDevice& device, const Matmul& matmul,
                                      const Epilogue& epilogue);
std::unique_ptr<Routine> make_routine(CudaDevice& device, const Recurrent& recurrent);
std::unique_ptr<Routine> make_routine(CudaDevice& device, const Attention& attention);
std::unique_ptr<Routine> make_routine(CudaDevice& device, const Repack& repack);

}  // namespace trainer
