#include "comm/deadline.h"

#include <cstdio>
#include <cstdlib>

#include "base/text.h"

namespace trainer {

double connect_timeout_seconds(double usual) {
  const auto seconds = parse_number(environment("TRAINER_CONNECT_TIMEOUT").value_or(""));
  return seconds && *seconds > 0 ? std::min(*seconds, 1e6) : usual;
}

Deadline::Deadline(double seconds, int rank, Error error)
    : watcher_([this, seconds, rank, failure = std::move(error)] {
        std::unique_lock lock(mutex_);
        if (met_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return is_met_; })) {
          return;
        }
        report_alone(failure, rank);
        std::_Exit(static_cast<int>(failure.code()));
      }) {}

Deadline::~Deadline() {
  {
    const std::scoped_lock lock(mutex_);
    is_met_ = true;
  }
  met_.notify_one();
  watcher_.join();
}

void report_alone(const Error& error, int rank) {
  // mpirun takes a second to end a job.
  if (rank != 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  const std::string who = rank == 0 ? "" : "rank " + std::to_string(rank) + ": ";
  std::fputs(describe(Error(error.code(), who + error.what(), error.remedy())).c_str(), stderr);
}

}  // namespace trainer
