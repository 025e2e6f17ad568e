#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace trainer {

/// Fills batches on a thread of its own, in order, at most `depth` ahead of their release. That
/// thread never touches a device.
class Loader {
 public:
  /// `fill` is called with 0, 1, ... count - 1. After it throws, it is not called again.
  Loader(std::int64_t count, std::int64_t depth, std::function<void(std::int64_t batch)> fill);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// Whether the batch has been filled, or never will be.
  bool settled(std::int64_t batch) const { return filled_ > batch || failed_; }
  /// Why a settled batch was not filled, or null.
  std::exception_ptr error(std::int64_t batch) const { return filled_ > batch ? nullptr : error_; }
  /// The oldest batch's memory may be filled again.
  void release();

 private:
  void work(std::int64_t count, std::int64_t depth, const std::function<void(std::int64_t)>& fill);

  std::atomic<std::int64_t> filled_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::int64_t released_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trainer
