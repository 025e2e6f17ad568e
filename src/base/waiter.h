#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/stopwatch.h"

namespace trainer {

/// The one place where a rank waits: for its loader, its device or its peers. It polls, so that a
/// deadline can end any wait and another thread can see what is being waited for.
class Waiter {
 public:
  static constexpr double kAlertSeconds = 0.02;

  /// `phase` is a literal that completes "waiting for ...". A short wait stays alert. A long one,
  /// as while rank 0 validates, gives the core away.
  template <class Ready>
  void wait(const char* phase, Ready ready, double alert_seconds = kAlertSeconds) {
    if (ready()) return tick();
    const Phase waiting(*this, phase);
    const Stopwatch waited;
    while (!ready()) pause(waited.seconds(), alert_seconds);
    tick();
  }

  /// While it lives, the rank counts as waiting, also where a library spins.
  class Phase {
   public:
    Phase(Waiter& waiter, const char* name)
        : waiter_(waiter), outer_(waiter.phase_.exchange(name)) {}
    Phase(const Phase&) = delete;
    Phase& operator=(const Phase&) = delete;
    ~Phase() { waiter_.phase_ = outer_; }

   private:
    Waiter& waiter_;
    const char* outer_;
  };

  /// Any thread may call it, whenever it has got something done. The watchdog looks for that.
  void tick() { ticks_.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t ticks() const { return ticks_; }

  void begin_step(std::int64_t step) {
    step_ = step;
    tick();
  }
  std::int64_t step() const { return step_; }
  /// Null while the rank is working.
  const char* phase() const { return phase_; }

  /// While it lives, a wait that takes longer than `seconds` throws a RunError.
  class Limit {
   public:
    Limit(Waiter& waiter, double seconds) : waiter_(waiter) { waiter_.limit_ = seconds; }
    Limit(const Limit&) = delete;
    Limit& operator=(const Limit&) = delete;
    ~Limit() { waiter_.limit_.reset(); }

   private:
    Waiter& waiter_;
  };

 private:
  void pause(double waited, double alert_seconds) const;

  std::atomic<const char*> phase_ = nullptr;
  std::atomic<std::int64_t> step_ = 0;
  std::atomic<std::uint64_t> ticks_ = 0;
  std::optional<double> limit_;
};

}  // namespace trainer
