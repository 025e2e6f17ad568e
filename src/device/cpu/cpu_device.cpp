#include "device/cpu/cpu_device.h"

#include <fmt/format.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <chrono>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/host_memory.h"
#include "device/cpu/launcher.h"
#include "device/cpu/routines.h"
#include "device/routine_cache.h"

namespace trainer {
namespace {

std::string processor_name() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    if (line.starts_with("model name")) return split(line, ':').back();
  }
  return "unknown processor";
}

std::size_t host_memory_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

/// Adam's moments of a dead unit decay into denormals, which are a hundred times slower.
void flush_denormals_on_all_threads() {
#ifdef __x86_64__
#pragma omp parallel
  _mm_setcsr(_mm_getcsr() | 0x8040U);
#endif
}

struct FinishedEvent : Event {
  void record(Stream /*stream*/) override { recorded = std::chrono::steady_clock::now(); }
  void make_stream_wait(Stream /*stream*/) override {}
  bool done() override { return true; }
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(recorded -
                                         static_cast<const FinishedEvent&>(earlier).recorded)
        .count();
  }

  std::chrono::steady_clock::time_point recorded;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : launcher_(options.threads),
        library_{.threads = options.threads, .has_own_routines = !options.library_only} {
    omp_set_dynamic(0);
    omp_set_num_threads(options.threads);
    flush_denormals_on_all_threads();
    info_ = {"cpu", processor_name(), host_memory_bytes(), launcher_.scratch_bytes()};
    info_.abilities.recurrent_reserve = own_lstm_reserve;
  }

  const DeviceInfo& info() const override { return info_; }
  const OneDnn& library() const { return library_.onednn; }

  std::size_t free_bytes() const override { return free_host_bytes(); }
  Buffer allocate_pinned(std::size_t bytes) override { return allocate_bytes(bytes); }
  void copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void clear(void* memory, std::size_t bytes) override {
    if (bytes > 0) std::memset(memory, 0, bytes);
  }
  std::unique_ptr<Event> make_event() override { return std::make_unique<FinishedEvent>(); }
  std::unique_ptr<Event> make_timer() override { return make_event(); }

  kernels::Launcher& launcher() override { return launcher_; }
  std::shared_ptr<Routine> prepare(const Convolution& convolution,
                                   const Epilogue& epilogue) override {
    return convolutions_.get(library_, convolution, epilogue);
  }
  std::shared_ptr<Routine> prepare(const Matmul& matmul, const Epilogue& epilogue) override {
    return products_.get(library_, matmul, epilogue);
  }
  std::shared_ptr<Routine> prepare(const Recurrent& recurrent) override {
    return recurrences_.get(library_, recurrent);
  }
  std::shared_ptr<Routine> prepare(const Attention& attention) override {
    return attentions_.get(library_, attention);
  }
  std::shared_ptr<Routine> prepare(const FusedGroup& group) override {
    return groups_.get(library_, group);
  }

  /// There is no launch cost to save here, so replaying is calling again.
  std::function<void()> capture(const std::function<void()>& enqueue) override { return enqueue; }

 private:
  Buffer allocate_bytes(std::size_t bytes) override {
    if (bytes == 0) return {};
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      throw InputError(fmt::format("the host cannot spare {} of memory.", format_bytes(bytes)),
                       "Lower --batch-size, or make the model smaller.");
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
  }

  DeviceInfo info_;
  CpuLauncher launcher_;
  CpuLibrary library_;
  RoutineCache<Convolution, Epilogue> convolutions_;
  RoutineCache<Matmul, Epilogue> products_;
  RoutineCache<Recurrent> recurrences_;
  RoutineCache<Attention> attentions_;
  RoutineCache<FusedGroup> groups_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options) {
  auto device = std::make_unique<CpuDevice>(options);
  const bool has_bf16 = device->library().has_bf16();
  if (options.precision != Precision::fp32 && !(options.precision == Precision::bf16 && has_bf16)) {
    throw InputError(fmt::format("this rank runs on the CPU ({}), which cannot compute in {}.",
                                 device->info().name, name_of(options.precision)),
                     has_bf16 ? "Pass --precision fp32 or bf16." : "Pass --precision fp32.");
  }
  return device;
}

std::string cpu_library_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace trainer
