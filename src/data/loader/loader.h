#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "data/scratch.h"

namespace trainer {

/// Fills batches on a pool of threads, in order, at most `depth` ahead of their release. Each batch
/// is cut into parts, so all threads work on the one that is needed next. They touch no device.
class Loader {
 public:
  struct Plan {
    std::int64_t batches = 0;
    std::int64_t depth = 1;
    std::int64_t parts = 1;
    int threads = 1;
  };
  using Fill = std::function<void(std::int64_t batch, std::int64_t part, Scratch&)>;

  /// After `fill` throws, no later part is begun. The error is that of the earliest part.
  Loader(const Plan& plan, Fill fill);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// Whether the batch has been filled, or never will be. No thread writes to it any more.
  bool settled(std::int64_t batch) const { return filled_ > batch || failed_; }
  /// Why a settled batch was not filled, or null.
  std::exception_ptr error(std::int64_t batch) const { return filled_ > batch ? nullptr : error_; }
  /// The oldest batch's memory may be filled again.
  void release();

 private:
  void work();

  Plan plan_;
  Fill fill_;
  std::atomic<std::int64_t> filled_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable room_;
  std::vector<std::int64_t> parts_done_;  ///< For each batch of the ring.
  std::int64_t next_part_ = 0;            ///< Counted through all batches.
  std::int64_t released_ = 0;
  int busy_ = 0;
  bool stopping_ = false;
  std::exception_ptr error_;
  std::int64_t failed_part_ = INT64_MAX;
  std::vector<std::thread> threads_;
};

/// Calls `work` for 0 .. count - 1 on a pool, and rethrows its first error. Meanwhile the calling
/// thread reports how many are done.
void scan(std::int64_t count, int threads,
          const std::function<void(std::int64_t index, Scratch&)>& work,
          const std::function<void(std::int64_t done)>& report);

}  // namespace trainer
