// The library comes with the driver and its header with the toolkit, so the three functions are
// declared here. Each returns zero on success.

#include "device/nvml.h"

#include <dlfcn.h>

#include <algorithm>

namespace trainer {

Nvml::Nvml(const std::string& uuid) {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return;
  const auto start = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  const auto find =
      reinterpret_cast<int (*)(const char*, void**)>(dlsym(library, "nvmlDeviceGetHandleByUUID"));
  // The runtime gives 32 digits, and NVML wants them as nvidia-smi prints them.
  std::string name = "GPU-" + uuid;
  for (const std::size_t dash : {12, 17, 22, 27}) name.insert(std::min(dash, name.size()), "-");
  if (!start || !find || start() != 0 || find(name.c_str(), &device_) != 0) return;
  read_ = reinterpret_cast<decltype(read_)>(dlsym(library, "nvmlDeviceGetUtilizationRates"));
}

std::optional<double> Nvml::busy_fraction() const {
  Utilization percent{};
  if (!read_ || read_(device_, &percent) != 0) return std::nullopt;
  return percent.gpu / 100.0;
}

}  // namespace trainer
