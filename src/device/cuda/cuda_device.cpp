#include "device/cuda/cuda_device.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "device/cuda/runtime_compiler.h"
#include "kernels/cuda/launch.h"

// NVTX is only a header, which not every installation of CUDA has.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace trainer {
namespace {

/// NVIDIA's advice.
std::size_t cublas_workspace_bytes(int capability) { return (capability >= 90 ? 32U : 4U) << 20U; }

std::string fingerprint_of(const GpuInfo& gpu, const DeviceOptions& options) {
  if (options.tune) return "";
  int driver = 0;
  cudaDriverGetVersion(&driver);
  // This module may be built again without the program.
  Dl_info module{};
  dladdr(reinterpret_cast<void*>(fingerprint_of), &module);
  std::error_code unknown;
  const auto built = std::filesystem::last_write_time(module.dli_fname, unknown).time_since_epoch();
  return fmt::format("{} {} {} {} {} {} {} {} {}", built.count(), gpu.name, gpu.memory_bytes,
                     driver, cudnnGetVersion(), cublasLtGetVersion(), nvrtc_version(),
                     name_of(options.precision), options.channels_first);
}

class CudaEvent : public Event {
 public:
  CudaEvent(const CudaDevice& device, OwnedEvent event)
      : device_(device), event_(std::move(event)) {}

  void record(Stream stream) override {
    check(cudaEventRecord(event_.get(), device_.stream(stream)), "recording an event");
  }
  void make_stream_wait(Stream stream) override {
    check(cudaStreamWaitEvent(device_.stream(stream), event_.get(), 0), "ordering two streams");
  }
  bool done() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) return false;
    check(status, "running a step");
    return true;
  }
  double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<const CudaEvent&>(earlier).event_.get(),
                               event_.get()),
          "reading a timer");
    return milliseconds / 1e3;
  }

 private:
  const CudaDevice& device_;
  OwnedEvent event_;
};

}  // namespace

CudaDevice::CudaDevice(int index, const GpuInfo& gpu, const DeviceOptions& options)
    : index_(index),
      info_{fmt::format("cuda:{}", index), gpu.name, gpu.memory_bytes,
            kernels::kSumScratchBytes + cublas_workspace_bytes(gpu.capability)},
      options_(options),
      generated_(*this, gpu.capability) {
  load_nvrtc_builtins();
  info_.fingerprint = fingerprint_of(gpu, options);
  info_.abilities = gpu_abilities();
  check(cudaSetDevice(index), "selecting the GPU");
  compute_stream_ = make_stream();
  copy_stream_ = make_stream();
  offload_stream_ = make_stream();
  scratch_ = CudaDevice::allocate_bytes(info_.scratch_bytes);
  CudaDevice::clear(scratch_.get(), kernels::kSumScratchBytes);

  cudnn_ = make_owned<decltype(cudnn_)>("starting", cudnnCreate);
  check(cudnnSetStream(cudnn(), compute_stream_.get()), "starting");
  convolution_planner_.emplace(
      CudnnCard{gpu.name, gpu.memory_bytes, cudnn(), compute_stream_.get()}, options,
      [this](const std::string& notice) { add_notice(notice); });

  cublas_ = make_owned<decltype(cublas_)>("starting", cublasLtCreate);
  cublas_workspace_ = {scratch_.get() + kernels::kSumScratchBytes,
                       cublas_workspace_bytes(gpu.capability)};
}

cudaStream_t CudaDevice::collective_stream(bool shared) {
  // Lower numbers go first, so that a bucket does not wait behind backward's queued blocks.
  constexpr int kUrgent = -1;
  if (shared && !collective_streams_.empty()) {
    add_notice(
        "with this NCCL, batch norm's all-reduces wait behind the gradients'. NCCL 2.26 is "
        "faster.");
  } else {
    collective_streams_.push_back(make_stream(kUrgent));
  }
  return collective_streams_.back().get();
}

std::size_t CudaDevice::free_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return free + info_.scratch_bytes;  // A plan counts that as its own.
}

Buffer CudaDevice::allocate_bytes(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Or the next kernel launch would report it.
    throw InputError(
        fmt::format("{} ({}) has {} free of {}, but the step needs {} more.", info_.id, info_.name,
                    format_bytes(free_bytes() - info_.scratch_bytes),
                    format_bytes(info_.memory_bytes), format_bytes(bytes)),
        "End other programs on this GPU, or pass a --memory-limit that leaves them room.");
  }
  check(status, "allocating memory");
  return {static_cast<std::byte*>(memory), cudaFree};
}

Buffer CudaDevice::allocate_pinned(std::size_t bytes) {
  if (bytes == 0) return {};
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), "pinning host memory");
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void CudaDevice::copy(void* to, const void* from, std::size_t bytes, Stream which) {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream(which)), "copying");
}

void CudaDevice::clear(void* memory, std::size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemsetAsync(memory, 0, bytes, compute_stream_.get()), "clearing memory");
}

std::unique_ptr<Event> CudaDevice::make_event() {
  return std::make_unique<CudaEvent>(*this, make_cuda_event());
}

std::unique_ptr<Event> CudaDevice::make_timer() {
  return std::make_unique<CudaEvent>(
      *this,
      make_owned<OwnedEvent>("creating a timer", cudaEventCreateWithFlags, cudaEventDefault));
}

void CudaDevice::map(kernels::Extent extent, const kernels::MapKernel& kernel) {
  ++launches;
  check(kernels::launch_map(compute_stream_.get(), extent, kernel), "starting a kernel");
}

void CudaDevice::sum(kernels::Extent extent, const kernels::SumKernel& kernel) {
  ++launches;
  check(kernels::launch_sum(compute_stream_.get(), extent, kernel, scratch_.get()),
        "starting a kernel");
}

void CudaDevice::copy_all(const std::vector<kernels::Copy>& copies) {
  check(kernels::launch_copies(compute_stream_.get(), copies, launches), "starting a kernel");
}

void CudaDevice::scatter(const kernels::ScatterRows& rows) {
  check(kernels::launch_scatter(compute_stream_.get(), rows, launches), "starting a kernel");
}

std::shared_ptr<Routine> CudaDevice::prepare(const Convolution& convolution,
                                             const Epilogue& epilogue) {
  return convolutions_.get(*this, convolution, epilogue);
}

std::shared_ptr<Routine> CudaDevice::prepare(const Matmul& matmul, const Epilogue& epilogue) {
  return products_.get(*this, matmul, epilogue);
}

std::shared_ptr<Routine> CudaDevice::prepare(const Recurrent& recurrent) {
  return recurrences_.get(*this, recurrent);
}

std::shared_ptr<Routine> CudaDevice::prepare(const Attention& attention) {
  return attentions_.get(*this, attention);
}

std::shared_ptr<Routine> CudaDevice::prepare(const Repack& repack) {
  return make_routine(*this, repack);
}

void CudaDevice::annotate(const std::string& name) {
  if (name == annotation_) return;
#ifdef NVTX_VERSION
  if (!annotation_.empty()) nvtxRangePop();
  if (!name.empty()) nvtxRangePushA(name.c_str());
#endif
  annotation_ = name;
}

std::function<void()> CudaDevice::capture(const std::function<void()>& enqueue) {
  cudaStream_t compute = compute_stream_.get();
  // Thread-local, so that other threads, NCCL's among them, may go on calling CUDA.
  check(cudaStreamBeginCapture(compute, cudaStreamCaptureModeThreadLocal), "capturing the step");
  cudaGraph_t recorded = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(compute, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(compute, &recorded), "capturing the step");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(recorded);
  const std::shared_ptr<CUgraphExec_st> executable =
      make_owned<Owned<cudaGraphExec_t, cudaGraphExecDestroy>>(
          "compiling the captured step", cudaGraphInstantiateWithFlags, recorded, 0ULL);
  return [=] { check(cudaGraphLaunch(executable.get(), compute), "replaying the step"); };
}

}  // namespace trainer
