#include "device/cuda/generated_kernels.h"

#include <cuda.h>
#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <future>

#include "device/codegen/kernel_source.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/runtime_compiler.h"
#include "device/kernel_cache.h"
#include "graph/operands.h"

namespace trainer {
namespace {

template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 13000
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, &found);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, &found);
#endif
  check(status == cudaSuccess && address == nullptr ? cudaErrorSymbolNotFound : status,
        "looking for the driver's functions");
  return reinterpret_cast<Function*>(address);
}

/// CUDA's runtime loads machine code only from 12.8 on. It finds the driver's functions for us, so
/// the module links no libcuda, and can be built on a machine without a driver.
struct ModuleCalls {
  decltype(&cuModuleLoadData) load =
      driver_function<decltype(cuModuleLoadData)>("cuModuleLoadData");
  decltype(&cuModuleUnload) unload = driver_function<decltype(cuModuleUnload)>("cuModuleUnload");
  decltype(&cuModuleGetFunction) get_function =
      driver_function<decltype(cuModuleGetFunction)>("cuModuleGetFunction");
  decltype(&cuLaunchKernel) launch = driver_function<decltype(cuLaunchKernel)>("cuLaunchKernel");
};

const ModuleCalls& module_calls() {
  static const ModuleCalls kCalls;
  return kCalls;
}

/// The runtime has kept the driver's numbers for its errors.
void check_driver(CUresult status, const char* doing) {
  check(static_cast<cudaError_t>(status), doing);
}

std::size_t compiler_threads() {
  constexpr int kMost = 8;  // Each takes some tens of megabytes.
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMost)
                                                         : kMost;
}

}  // namespace

class GeneratedKernels::Kernel {
 public:
  explicit Kernel(KernelSource source) : source_(std::move(source)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() {
    if (module_ != nullptr) module_calls().unload(module_);
  }

  const KernelSource& source() const { return source_; }
  bool is_loaded() const { return function_ != nullptr; }

  void load(const std::string& cubin) {
    if (module_ == nullptr) {
      check_driver(module_calls().load(&module_, cubin.data()), "loading a kernel");
    }
    check_driver(module_calls().get_function(&function_, module_, source_.name.c_str()),
                 "loading a kernel");
  }

  bool suits(const std::vector<void*>& arrays) const {
    for (std::size_t a = 0; a < source_.alignments.size(); ++a) {
      if (reinterpret_cast<std::uintptr_t>(arrays[a]) % source_.alignments[a] != 0) return false;
    }
    return true;
  }

  void launch(std::vector<void*>& arrays, cudaStream_t stream) const {
    std::vector<void*> parameters;
    parameters.reserve(arrays.size());
    for (void*& array : arrays) parameters.push_back(&array);
    check_driver(
        module_calls().launch(function_, source_.tiling.blocks, 1, 1, source_.tiling.block_threads,
                              1, 1, 0, stream, parameters.data(), nullptr),
        "starting a kernel");
  }

 private:
  KernelSource source_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

class GeneratedKernels::GroupRoutine : public Routine {
 public:
  GroupRoutine(GeneratedKernels& owner, const FusedGroup& group)
      : owner_(owner),
        group_(group),
        workspace_bytes_(std::max(kernel_workspace_bytes(group, kWidestAccess),
                                  kernel_workspace_bytes(group, 1))) {}

  const FusedGroup& group() const { return group_; }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  void compile() override { request(wide_, kWidestAccess); }

  void run(const Operands& io, std::byte* workspace) override {
    std::vector<void*> arrays;
    arrays.reserve(group_.inputs.size() + group_.outputs.size() + 1);
    for (const Operand& input : io.inputs()) arrays.push_back(input.values.data);
    for (std::size_t o = 0; o < group_.outputs.size(); ++o) arrays.push_back(io.out(o).values.data);
    arrays.push_back(workspace_bytes_ > 0 ? workspace : nullptr);

    // A step's totals lie back to back, so they are not aligned. A program's first run finds that
    // out, and is never a capture.
    const Kernel* kernel = &request(wide_, kWidestAccess);
    if (!kernel->suits(arrays)) kernel = &request(narrow_, 1);
    if (!kernel->is_loaded()) owner_.build();
    kernel->launch(arrays, owner_.device_.stream(Stream::compute));
  }

 private:
  Kernel& request(std::optional<Kernel>& kernel, std::size_t access_bytes) {
    if (!kernel) kernel.emplace(write_kernel(group_, access_bytes));
    std::vector<Kernel*>& waiting = owner_.waiting_;
    if (!kernel->is_loaded() && std::ranges::count(waiting, &*kernel) == 0) {
      waiting.push_back(&*kernel);
    }
    return *kernel;
  }

  GeneratedKernels& owner_;
  FusedGroup group_;
  std::size_t workspace_bytes_;
  std::optional<Kernel> wide_, narrow_;
};

std::shared_ptr<Routine> GeneratedKernels::prepare(const FusedGroup& group) {
  const auto known = std::ranges::find(routines_, group, &GroupRoutine::group);
  if (known != routines_.end()) return *known;
  return routines_.emplace_back(std::make_shared<GroupRoutine>(*this, group));
}

void GeneratedKernels::build() {
  const std::vector<Kernel*> kernels = std::exchange(waiting_, {});
  if (kernels.empty()) return;
  KernelCache cache;
  std::vector<std::string> cubins(kernels.size());
  // Each rank begins elsewhere in the list, and so finds much of the rest in the cache.
  const std::size_t first = stable_hash(device_.info().id) % kernels.size();
  std::atomic<std::size_t> taken = 0;
  const auto compile_some = [&] {
    for (std::size_t turn = taken++; turn < kernels.size(); turn = taken++) {
      const std::size_t k = (first + turn) % kernels.size();
      const std::string& text = kernels[k]->source().text;
      const std::string key = cubin_key(text, capability_);
      const std::optional<std::string> found = cache.find(key);
      cubins[k] = found ? *found : compile_to_cubin(text, capability_);
      if (!found) cache.keep(key, cubins[k]);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(compiler_threads(), kernels.size())) {
    helpers.push_back(std::async(std::launch::async, compile_some));
  }
  compile_some();
  for (std::future<void>& helper : helpers) helper.get();
  cache.trim();
  if (const auto notice = cache.notice()) device_.add_notice(*notice);
  for (std::size_t k = 0; k < kernels.size(); ++k) kernels[k]->load(cubins[k]);
}

}  // namespace trainer
