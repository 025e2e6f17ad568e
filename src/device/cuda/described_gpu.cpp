// cuDNN plans for a card from its description alone. These come from the cards' data sheets.

#include "device/cuda/described_gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <set>

#include "base/files.h"
#include "device/cuda/convolution_planner.h"
#include "device/cuda/cudnn_attention.h"

namespace trainer {
namespace {

struct DataSheet {
  const char* name;
  int capability, multiprocessors;
  int shared_bytes, threads, blocks;  ///< The most for a multiprocessor.
  std::size_t memory_gib, l2_mib;
  int clock_mhz, memory_clock_mhz;
};

/// In the order of kDescribedCards.
constexpr std::array<DataSheet, kDescribedCards.size()> kDataSheets{{
    {"an RTX 4090", 89, 128, 101376, 1536, 24, 24, 72, 2520, 10501},
    {"an H100", 90, 132, 232448, 2048, 32, 79, 50, 1980, 2619},
    {"a B200", 100, 148, 232448, 2048, 32, 178, 126, 1965, 3996},
}};

/// As cuDNN writes a real card's.
std::string cudnn_json(const DataSheet& card) {
  return fmt::format(
      R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {},
      "maxSharedMemoryPerBlockOptin": {}, "maxThreadsPerSM": {}, "maxCtasPerSM": {},
      "totalGlobalMem": {}, "l2CacheSize": {}, "smClockRateKHz": {}, "memClockRateKHz": {},
      "driverVer": {}, "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
      "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
      "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
      "maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1, "pciDeviceId": 0,
      "isTccDriver": 0, "cudaDeviceId": 0}})",
      card.name, 10 * card.capability, card.multiprocessors, card.shared_bytes, card.threads,
      card.blocks, card.memory_gib << 30U, card.l2_mib << 20U, 1000 * card.clock_mhz,
      1000 * card.memory_clock_mhz, CUDART_VERSION);
}

/// cuDNN lists the engines that it compiles at run time only where it finds a driver's library.
/// The toolkit's stub will do. Without either, the plan leaves their epilogues to fused groups.
void offer_driver_library() {
  Dl_info runtime{};
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr ||
      dladdr(reinterpret_cast<void*>(&cudaGetLastError), &runtime) == 0) {
    return;
  }
  std::error_code missing;
  const Path folder = std::filesystem::canonical(runtime.dli_fname, missing).parent_path();
  if (!missing) dlopen((folder / "stubs" / "libcuda.so").c_str(), RTLD_LAZY);
}

CudnnCard described_card(const DataSheet& card) {
  offer_driver_library();
  return {.name = card.name,
          .memory_bytes = card.memory_gib << 30U,
          .description = CudnnDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                             .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, cudnn_json(card))
                             .finalize()};
}

class CudnnDescribedGpu : public DescribedGpu {
 public:
  CudnnDescribedGpu(const DataSheet& card, const DeviceOptions& options)
      : name_(card.name),
        planner_(described_card(card), options,
                 [this](const std::string& notice) { notices_.insert(notice); }) {}

  std::string name() const override { return name_; }
  Names notices() const override { return {notices_.begin(), notices_.end()}; }

  std::optional<std::size_t> workspace_bytes(const Convolution& convolution,
                                             const Epilogue& epilogue) override {
    const auto plan = planner_.plan(convolution, epilogue);
    return plan ? std::optional(plan->workspace().bytes) : std::nullopt;
  }

  std::optional<std::size_t> workspace_bytes(const Attention& attention) override {
    for (const auto& [known, bytes] : attentions_) {
      if (known == attention) return bytes;
    }
    const CudnnAttention cudnn(planner_.card(), attention, true);
    if (!cudnn.notice().empty()) notices_.insert(cudnn.notice());
    return attentions_
        .emplace_back(attention, cudnn.notice().empty() ? std::optional(cudnn.workspace_bytes())
                                                        : std::nullopt)
        .second;
  }

 private:
  std::vector<std::pair<Attention, std::optional<std::size_t>>> attentions_;
  std::string name_;
  std::set<std::string> notices_;
  ConvolutionPlanner planner_;
};

}  // namespace

std::unique_ptr<DescribedGpu> describe_to_cudnn(std::size_t card, const DeviceOptions& options) {
  return std::make_unique<CudnnDescribedGpu>(kDataSheets.at(card), options);
}

}  // namespace trainer
