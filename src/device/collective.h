#pragma once

#include <cstddef>

#include "base/data_type.h"

namespace trainer {

/// One ordered channel for all-reducing device memory. Every rank must make the same
/// calls, with the same counts, in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  /// Announces the most that will be started before one `finish`, so that a step need not allocate.
  virtual void reserve(std::size_t /*bytes*/) {}

  /// Adds up f32 or f64 values in place, after the compute stream's work so far and beside the
  /// rest.
  virtual void start_all_reduce(void* values, std::size_t count, DataType type) = 0;
  /// The compute stream's later work sees all started all-reduces.
  virtual void finish() = 0;

  /// Throws if a started all-reduce has failed.
  virtual void poll() = 0;
  /// Gives up on the peers, so that nothing on this rank waits for them any more.
  virtual void abandon() {}
};

/// Null where a run has no use for one.
struct Channels {
  Collective* gradients = nullptr;
  Collective* statistics = nullptr;

  void poll() const {
    if (gradients) gradients->poll();
    if (statistics) statistics->poll();
  }
};

}  // namespace trainer
