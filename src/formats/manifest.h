#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace trainer {

/// A hidden text file with the checksum of each file that trainer has written in a folder. A file's
/// form proves nothing: predictions look like targets, and a mask like one that someone has drawn.
/// Threads and processes may share it.
class Manifest {
 public:
  static constexpr const char* kName = ".trainer-outputs";

  explicit Manifest(Path folder);
  Manifest(const Manifest&) = delete;
  Manifest& operator=(const Manifest&) = delete;
  ~Manifest();

  /// The label under which the file was written, unless it has changed since or never was.
  std::optional<std::string> label_of(const Path& file) const;
  /// Whether any file was written under a label that starts like this.
  bool lists(std::string_view label) const;

  /// Lists the draft and only then commits it, so a killed process leaves no unlisted file. A label
  /// is one word.
  void commit(Replacement& replacement, const Path& file, const std::string& label);
  /// Lists files that are already there.
  void adopt(const std::vector<Path>& files, const std::string& label);

 private:
  class Lock;
  struct Entry {
    std::string checksum, label;
  };
  using Entries = std::multimap<std::string, Entry>;  ///< By name, and then the oldest first.

  Entries read() const;
  std::string name_of(const Path& file) const;
  void append(const Entries& entries, const Lock& locked);
  void drop_stale_entries();

  Path folder_, path_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::map<std::string, std::string> written_;  ///< The checksums of this object's last commits.
  std::size_t stale_ = 0;
};

}  // namespace trainer
