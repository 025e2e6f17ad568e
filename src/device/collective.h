#pragma once

#include <cstddef>

#include "base/data_type.h"
#include "graph/operations/step/collective.h"

namespace trainer {

/// One ordered channel for collectives on device memory. Every rank must make the same
/// calls, with the same counts, in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  /// Announces the most that will be started before one `finish`, so that a step need not allocate.
  virtual void reserve(std::size_t /*bytes*/) {}

  /// Works on bf16, f32 or f64 values, after the compute stream's work so far and beside the rest.
  /// A reduce-scatter leaves the other ranks' parts undefined.
  virtual void start(CollectiveKind kind, void* values, std::size_t count, DataType type) = 0;
  /// The compute stream's later work sees the results of all that was started.
  virtual void finish() = 0;

  /// Throws if a started collective has failed.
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
