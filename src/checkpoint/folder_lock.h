#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/files.h"

namespace trainer {

/// Keeps a second live job out of a run's folder. A dead job's lock keeps nobody out. File locks
/// may be missing, or hold on one host only, so the owner also rewrites the file every second.
class FolderLock {
 public:
  /// Refuses a folder whose owner is alive.
  explicit FolderLock(const Path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  /// False where the file system has no locks.
  bool lock_file();
  void require_no_heartbeat(bool is_locked) const;
  void beat(std::int64_t count) const;
  [[noreturn]] void refuse() const;

  Path path_;
  std::string host_;
  int descriptor_ = -1;
  std::mutex mutex_;
  std::condition_variable closing_;
  bool is_closing_ = false;
  std::thread heart_;
};

}  // namespace trainer
