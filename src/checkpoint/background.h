#pragma once

#include <functional>
#include <future>

#include "base/waiter.h"

namespace trainer {

/// Writes files beside the training, one job at a time.
class Background {
 public:
  explicit Background(Waiter& waiter) : waiter_(waiter) {}

  /// After the last job.
  void start(std::function<void()> job) {
    finish();
    state_ = State::busy;
    running_ = std::async(std::launch::async, [this, work = std::move(job)] {
      try {
        work();
        state_ = State::idle;
      } catch (const std::exception&) {
        state_ = State::failed;
        throw;
      }
    });
  }

  enum class State { idle, busy, failed };
  /// Any thread may ask.
  State state() const { return state_; }

  /// Waits for the last job, and throws what that threw.
  void finish() {
    if (!running_.valid()) return;
    waiter_.wait("the disk", [&] {
      return running_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running_.get();
  }

 private:
  Waiter& waiter_;
  std::atomic<State> state_ = State::idle;
  std::future<void> running_;
};

}  // namespace trainer
