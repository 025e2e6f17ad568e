#pragma once

#include <optional>
#include <string>

namespace trainer {

/// The driver's own view of a GPU, as nvidia-smi shows it, where its library is installed.
class Nvml {
 public:
  explicit Nvml(const std::string& uuid);

  /// The fraction of the last moment in which any program's kernel ran.
  std::optional<double> busy_fraction() const;

 private:
  struct Utilization {
    unsigned gpu, memory;
  };
  void* device_ = nullptr;
  int (*read_)(void*, Utilization*) = nullptr;
};

}  // namespace trainer
