#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/stopwatch.h"

namespace trainer {

struct TraceSpan {
  std::string lane, name, layer;
  double start = 0, seconds = 0;  ///< On a clock that all ranks share.
  std::int64_t launches = 0, bytes = 0;
};

/// Collects the spans of --trace, from any thread.
class Tracer {
 public:
  void restart() { clock_.restart(); }
  double now() const { return clock_.seconds(); }
  void add(TraceSpan span) {
    const std::scoped_lock lock(mutex_);
    spans_.push_back(std::move(span));
  }
  std::vector<TraceSpan> spans() const {
    const std::scoped_lock lock(mutex_);
    return spans_;
  }

  static constexpr std::int64_t kSteps = 8;

 private:
  Stopwatch clock_;
  mutable std::mutex mutex_;
  std::vector<TraceSpan> spans_;
};

}  // namespace trainer
