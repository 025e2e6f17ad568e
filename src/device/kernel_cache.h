#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/files.h"

namespace trainer {

/// Compiled kernels and the outcomes of self-checks, on disk. It holds code that will be run, so
/// its folder must be the user's alone. Any threads and processes may use one folder at once.
class KernelCache {
 public:
  /// TRAINER_KERNEL_CACHE, or else trainer/kernels in the user's folder for caches.
  static Path default_folder();

  explicit KernelCache(Path folder = default_folder(),
                       std::uint64_t most_bytes = std::uint64_t{256} << 20U);

  /// A damaged entry counts as missing.
  std::optional<std::string> find(const std::string& key) const;
  void keep(const std::string& key, const std::string& value);
  /// If anything was added, removes the least recently used entries that are beyond the limit.
  void trim();

  /// What to tell the user, if nothing could be kept.
  std::optional<std::string> notice() const;

 private:
  Path entry_for(const std::string& key) const;

  Path folder_;
  std::uint64_t most_bytes_;
  std::string flaw_;  ///< Of the folder, which is then neither read nor written.
  std::atomic<int> write_error_ = 0;
  std::atomic<bool> has_grown_ = false;
};

}  // namespace trainer
