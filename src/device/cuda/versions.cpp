#include "device/cuda/versions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "device/cuda/nvidia.h"

namespace trainer {
namespace {

std::string dotted_capability(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

std::string card_with_capability(const GpuInfo& gpu) {
  return fmt::format("{} has compute capability {}", gpu.name, dotted_capability(gpu.capability));
}

void require_card_for_libraries(const GpuInfo& gpu) {
  // cuDNN 9.11 dropped everything before Turing.
  const int oldest = std::max(TRAINER_OLDEST_CAPABILITY, cudnnGetVersion() >= 91100 ? 75 : 50);
  if (gpu.capability >= oldest) return;
  throw InputError(
      fmt::format("{}, but this build (CUDA {}, cuDNN {}) needs {} or newer.",
                  card_with_capability(gpu), dotted_cuda(CUDART_VERSION), cudnn_version(),
                  dotted_capability(oldest)),
      gpu.capability >= 60
          ? "Build with CUDA 12 and cuDNN 9.8 to 9.10 (see docs/gpu.md), or pass --device cpu."
          : "Hide this card with CUDA_VISIBLE_DEVICES, or pass --device cpu.");
}

void require_libraries_for_card(const GpuInfo& gpu) {
  constexpr const char* kRemedy =
      "Put newer libraries first in LD_LIBRARY_PATH, or let launch/build.sh install them on this "
      "machine. Or pass --device cpu.";
  if (cudnnGetVersion() < 90800) {
    throw InputError(
        fmt::format("cuDNN {} is loaded, but 9.8 or newer is needed.", cudnn_version()), kRemedy);
  }
  // The libraries that are loaded need not be those of the build.
  int runtime = 0;
  check(cudaRuntimeGetVersion(&runtime), "asking for its version");
  const int oldest = std::min({CUDART_VERSION, runtime, static_cast<int>(cudnnGetCudartVersion())});
  if (gpu.capability >= 100 && oldest < 12080) {
    throw InputError(fmt::format("{} and needs CUDA 12.8 or newer, but this build or its libraries "
                                 "are for CUDA {}.",
                                 card_with_capability(gpu), dotted_cuda(oldest)),
                     kRemedy);
  }
}

/// `architecture` is as CMake spells it. Machine code serves later cards of its family, and PTX all
/// later cards. A word such as "native" is taken on trust.
bool kernels_serve(const std::string& architecture, int capability) {
  const std::optional<std::int64_t> built = parse_integer(split(architecture, '-')[0]);
  if (!built) return true;
  return *built <= capability &&
         (*built / 10 == capability / 10 || !architecture.ends_with("real"));
}

void require_kernels(const GpuInfo& gpu) {
  const Names built = split(TRAINER_ARCHITECTURES, ',');
  const auto serves = [&](const std::string& one) { return kernels_serve(one, gpu.capability); };
  if (std::ranges::any_of(built, serves)) return;
  throw InputError(fmt::format("{}, but this build has kernels only for {}.",
                               card_with_capability(gpu), join(built)),
                   fmt::format("Run launch/build.sh, which builds for each usual family of cards, "
                               "or give it -DCMAKE_CUDA_ARCHITECTURES={}.",
                               gpu.capability));
}

void require_precision(const GpuInfo& gpu, Precision precision) {
  // Before Volta, fp16 is no faster than fp32, and cuDNN has few algorithms for it.
  const int needed = precision == Precision::fp16 ? 70 : (precision == Precision::fp32 ? 0 : 80);
  if (gpu.capability >= needed) return;
  throw InputError(
      fmt::format("{}, but --precision {} needs {} or newer.", card_with_capability(gpu),
                  name_of(precision), dotted_capability(needed)),
      gpu.capability >= 70 ? "Pass --precision fp16 or fp32." : "Pass --precision fp32.");
}

}  // namespace

std::string dotted_cuda(int version) {
  return fmt::format("{}.{}", version / 1000, version / 10 % 100);
}

std::string cudnn_version() {
  // The scale changed with cuDNN 9: 8907 is 8.9.7, and 91900 is 9.19.0.
  const std::size_t version = cudnnGetVersion();
  const std::size_t major = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major, version % major / 100, version % 100);
}

void require_supported(const GpuInfo& gpu, Precision precision) {
  require_card_for_libraries(gpu);
  require_libraries_for_card(gpu);
  require_kernels(gpu);
  require_precision(gpu, precision);
}

}  // namespace trainer
