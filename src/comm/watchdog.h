#pragma once

#include <condition_variable>
#include <ctime>
#include <functional>
#include <mutex>
#include <thread>

#include "base/stopwatch.h"
#include "comm/mailbox.h"
#include "comm/stall.h"

namespace trainer {

class World;

/// A thread on each rank that ends the job when no rank gets anything done. Once its own rank has
/// been idle for too long, it asks the others' watchdogs, so it needs neither a collective nor
/// rank 0. It also takes signals and lone errors to rank 0.
class Watchdog {
 public:
  /// All ranks make it together, on the thread that does their work.
  Watchdog(World& world, double seconds);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Ends the job, for an error that the other ranks may not know of. One rank prints it.
  [[noreturn]] void fail(const Error& error);

  /// While it lives, it hears of a failure first, on any thread. One with the code `interrupted`
  /// may yet end well.
  class Listener {
   public:
    Listener(Watchdog& watchdog, std::function<void(const Error&)> on_failure);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    Watchdog& watchdog_;
  };

 private:
  void watch();
  void observe_own_rank();
  RankState own_state() const;
  void read(const Mailbox::Letter& letter);
  void relay_signal();
  void check_for_stall();
  void tell_listener(const Error& error);
  /// Leaves it to `speaker`, unless that rank does not end the job in time.
  [[noreturn]] void end_job(const Error& error, int speaker);

  /// mpirun would wait for ever for a host that it cannot reach, so each rank ends its own daemon.
  [[noreturn]] static void leave_without_a_host();
  void keep_sending(double seconds);

  World& world_;
  double seconds_;
  Names hosts_;
  std::optional<Mailbox> mailbox_;
  clockid_t worker_clock_{};

  std::uint64_t ticks_ = 0;
  double worker_seconds_ = 0;
  Stopwatch since_progress_, since_look_;
  double others_seen_at_ = 0;  ///< On `since_progress_`: when another rank last got on.
  std::optional<Stopwatch> since_question_;
  std::vector<std::optional<RankState>> answers_;
  int relayed_signal_ = 0;
  bool has_warned_ = false;
  bool has_lost_a_host_ = false;

  std::mutex listener_mutex_;
  std::function<void(const Error&)> on_failure_;
  std::mutex mutex_;  ///< Whoever ends the job keeps it.
  std::condition_variable closing_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace trainer
