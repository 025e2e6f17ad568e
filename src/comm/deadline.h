#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.h"

namespace trainer {

/// How long ranks may take to reach each other at the start: TRAINER_CONNECT_TIMEOUT, if it is set.
double connect_timeout_seconds(double usual = 60);

/// Ends the process with `error` unless it is destroyed in time. It guards calls that block inside
/// a library, where no polled wait can.
class Deadline {
 public:
  Deadline(double seconds, int rank, Error error);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

 private:
  std::mutex mutex_;
  std::condition_variable met_;
  bool is_met_ = false;
  std::thread watcher_;
};

/// Prints an error that the other ranks may be about to print too. Rank 0 speaks at once, and the
/// others only if the job is still alive a little later.
void report_alone(const Error& error, int rank);

}  // namespace trainer
