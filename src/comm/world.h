#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/waiter.h"
#include "comm/launcher.h"
#include "device/collective.h"

namespace trainer {

class Watchdog;

/// An error that every rank is throwing at the same point, so the job can end in good order.
struct SharedError : Error {
  explicit SharedError(const Error& error) : Error(error) {}
};

/// All ranks of the job, and the small messages between them. Without a launcher it is a world of
/// one, and MPI is never started. Every rank must make the same calls in the same order.
class World {
 public:
  explicit World(const Launcher& launcher);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  const Launcher& launcher() const { return launcher_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  const std::string& host() const { return host_; }
  /// The same for all ranks that share memory, and only for those.
  int host_id() const { return host_id_; }
  Waiter& waiter() { return waiter_; }
  /// The seconds since this process began.
  double age() const { return age_.seconds(); }

  /// From now on, the job ends if no rank gets anything done for so long.
  void start_watchdog(double seconds);
  Watchdog& watchdog() { return *watchdog_; }

  /// Runs `work` here, and if it throws on any rank, throws the first such error as a SharedError
  /// on all. `work` must not talk to other ranks.
  void together(const std::function<void()>& work);
  /// The same, but only rank 0 works.
  void on_root(const std::function<void()>& work);

  void broadcast(std::span<std::byte> bytes, int from = 0);
  void broadcast(std::string& text);
  /// Each rank's list, by rank.
  std::vector<Names> all_gather(const Names& mine);
  /// Rank 0 gets all ranks' values, one after another; `counts` says how many each has.
  std::vector<float> gather(const float* mine, const std::vector<int>& counts);
  void all_reduce(std::span<double> values);

  /// A new channel for host memory. It needs two ranks or more.
  std::unique_ptr<Collective> open_channel();

  /// Ends all ranks with one message, for an error that they could not agree on.
  [[noreturn]] void fail(const Error& error);
  /// The same, without a word.
  [[noreturn]] void abort(ExitCode code) const;

  static std::string mpi_version();

 private:
  Stopwatch age_;
  Launcher launcher_;
  Waiter waiter_;
  int rank_ = 0;
  int size_ = 1;
  int host_id_ = 0;
  bool crosses_hosts_ = false;
  std::string host_;
  std::unique_ptr<Watchdog> watchdog_;
};

/// What to try when ranks cannot reach each other over MPI.
inline constexpr const char* kMpiRemedy =
    "Check the firewall, and name the network interface that all hosts share: mpirun --mca "
    "btl_tcp_if_include eth0. TRAINER_CONNECT_TIMEOUT=seconds allows more time.";

}  // namespace trainer
