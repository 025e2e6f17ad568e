#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <map>

#include "data/feed.h"
#include "data/loader.h"
#include "data/order.h"
#include "graph/operations/collective.h"
#include "kernels/step.h"
#include "plan/shares.h"
#include "train/compiled_step.h"

namespace trainer {

/// The ranks that share each batch.
struct Team {
  int rank = 0;
  int size = 1;
  Shares shares;  ///< Of a whole batch. Empty for equal ones.

  static Team everyone(const World& world) { return {world.rank(), world.size()}; }

  /// A rank's part of a batch.
  Range share(std::int64_t total, int member) const {
    return shares.empty() ? share_of(total, member, size) : share_of(total, member, shares);
  }
  Range share(std::int64_t total) const { return share(total, rank); }
};

/// One kind of step over one data set: its programs, and the ring of batches that feeds them.
class Pass {
 public:
  using GraphBuilder = std::function<StepGraphs(const BatchLayout&, const BatchShare&)>;

  /// Compiles for each batch size that a sweep from the start, or from `resume_position`, meets.
  Pass(Engine& engine, const Feed& data, std::int64_t batch_size, Team team,
       const GraphBuilder& build, std::int64_t resume_position = 0);

  /// The batches in flight and those being filled: more of them where they are small.
  static std::size_t ring_depth(std::size_t batch_bytes, std::size_t in_flight) {
    return batch_bytes <= (4U << 20U) ? 4 : in_flight + 1;
  }

  /// The number of batches from a position to the end of the data.
  std::int64_t batches_from(std::int64_t position) const {
    return (data_.size() - position + batch_size_ - 1) / batch_size_;
  }

 private:
  friend class Sweep;
  std::byte* ring_slot(std::int64_t index) const {
    return ring_.get() + index % ring_depth_ * slot_bytes_;
  }

  Engine& engine_;
  const Feed& data_;
  std::int64_t batch_size_;
  Team team_;
  BatchLayout layout_;
  std::size_t slot_bytes_ = 0;
  std::int64_t ring_depth_ = 0;
  Buffer ring_;
  std::map<std::int64_t, CompiledStep> steps_;  ///< By global batch size.
};

/// Runs a pass over consecutive batches of one epoch.
class Sweep {
 public:
  struct Step {
    std::int64_t global_samples = 0;
    std::int64_t local_samples = 0;
    /// This rank could not read its samples. The step ran all the same, with a request to halt.
    std::exception_ptr load_error;
    const std::byte* results = nullptr;
  };

  struct Hooks {
    std::function<void(kernels::StepInput&)> prepare;  ///< Optional.
    /// Called for each step in order, while the next is already on the device.
    std::function<void(const Step&)> consume;
    std::function<bool()> pause;  ///< Optional.
  };

  /// `epoch` is for the draws of augmentation and of pairs.
  Sweep(Pass& pass, SampleOrder order, std::int64_t first_position, std::int64_t batches,
        std::int64_t epoch = 0);

  /// Until the end, or until `pause` is true. No step is in flight afterwards.
  void run(const Hooks& hooks);
  bool finished() const { return submitted_ == batches_; }

 private:
  struct Batch {
    Range global;  ///< Positions in the epoch.
    Range local;   ///< Positions in the global batch.
    std::byte* memory;
  };
  Batch batch(std::int64_t index) const;
  Loader::Plan loader_plan() const;
  void fill(std::int64_t index, std::int64_t part, Workbench& bench) const;
  void submit(const Hooks& hooks);
  void collect(const Hooks& hooks);

  Pass& pass_;
  SampleOrder order_;
  std::int64_t first_position_;
  std::int64_t batches_;
  std::int64_t epoch_;
  Loader::Plan plan_;
  std::int64_t submitted_ = 0;
  std::int64_t collected_ = 0;
  Loader loader_;
};

}  // namespace trainer
