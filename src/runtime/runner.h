#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <map>

#include "data/loader/dataset.h"
#include "data/loader/loader.h"
#include "data/splits/order.h"
#include "graph/operations/step/collective.h"
#include "kernels/step.h"
#include "plan/batch_split.h"
#include "runtime/compiled_step.h"
#include "runtime/tracer.h"

namespace trainer {

/// The ranks that share each batch.
struct ProcessGroup {
  int rank = 0;
  int size = 1;
  BatchSplit local_batches;  ///< Of a whole batch. Empty for equal ones.

  static ProcessGroup everyone(const World& world) { return {world.rank(), world.size()}; }

  /// A rank's part of a batch.
  Range local_batch(std::int64_t total, int member) const {
    return local_batches.empty() ? local_range(total, member, size)
                                 : local_range(total, member, local_batches);
  }
  Range local_batch(std::int64_t total) const { return local_batch(total, rank); }
};

/// One kind of step over one data set: its programs, and the ring of batches that feeds them.
class Runner {
 public:
  using GraphBuilder = std::function<StepGraphs(const BatchLayout&, const LocalBatch&)>;

  /// Compiles for each batch size that an epoch from the start, or from `resume_position`, meets.
  Runner(Engine& engine, const Dataset& data, std::int64_t batch_size, ProcessGroup group,
         const GraphBuilder& build, std::int64_t resume_position = 0);

  /// The batches in flight and those being filled: more of them where they are small.
  static std::size_t ring_depth(std::size_t batch_bytes, std::size_t in_flight) {
    return batch_bytes <= (4U << 20U) ? 4 : in_flight + 1;
  }

  /// The number of batches from a position to the end of the data.
  std::int64_t batches_from(std::int64_t position) const {
    return (data_.size() - position + batch_size_ - 1) / batch_size_;
  }

  /// The part of the loader's working time that was on a processor, and not spent waiting for a
  /// disk.
  double loader_busy_fraction() const {
    return loader_busy_seconds_ / std::max(loader_seconds_.load(), 1e-9);
  }

  /// Later epochs give it the loader's spans. It may be null.
  void set_tracer(Tracer* tracer) { tracer_ = tracer; }

 private:
  friend class EpochIterator;
  std::byte* ring_slot(std::int64_t index) const {
    return ring_.get() + index % ring_depth_ * slot_bytes_;
  }

  Engine& engine_;
  const Dataset& data_;
  std::int64_t batch_size_;
  ProcessGroup group_;
  BatchLayout layout_;
  std::size_t slot_bytes_ = 0;
  std::int64_t ring_depth_ = 0;
  Buffer ring_;
  Tracer* tracer_ = nullptr;
  std::map<std::int64_t, CompiledStep> steps_;  ///< By global batch size.
  std::atomic<double> loader_seconds_ = 0, loader_busy_seconds_ = 0;
};

/// Runs consecutive batches of one epoch.
class EpochIterator {
 public:
  struct Step {
    std::int64_t global_samples = 0;
    std::int64_t local_samples = 0;
    /// This rank could not read its samples. The step ran all the same, with a request to halt.
    std::exception_ptr load_error;
    const std::byte* results = nullptr;
    std::int64_t first_position = 0;  ///< Of this rank's samples in the epoch.
    const BatchLayout* layout = nullptr;
    std::byte* batch = nullptr;

    Timeline* timeline = nullptr;
    /// What the host took to get the batch, to queue the step, and to see it done.
    double loader_seconds = 0, submit_seconds = 0, collect_seconds = 0;
    double traced_start = 0;
  };

  struct Hooks {
    /// For training. It gets one input, and leaves one for each phase.
    std::function<void(std::vector<kernels::StepInput>&, Timeline::Detail&)> prepare;
    /// Called for each step in order, while the next is already on the device.
    std::function<void(const Step&)> consume;
    std::uint64_t seed = 0;
  };

  /// `epoch` is for the draws of augmentation and of pairs.
  EpochIterator(Runner& runner, SampleOrder order, std::int64_t first_position,
                std::int64_t batches, std::int64_t epoch = 0);

  /// Starts the next step. On a GPU, it is the step before that one which is consumed.
  void advance(const Hooks& hooks);
  /// Consumes the steps that are still in flight.
  void drain(const Hooks& hooks);
  /// Advances to the end, or until `should_pause` is true, and drains.
  void run(const Hooks& hooks, const std::function<bool()>& should_pause = {});
  bool finished() const { return submitted_ == batches_; }

 private:
  struct Batch {
    Range global;  ///< Positions in the epoch.
    Range local;   ///< Positions in the global batch.
    std::byte* memory;
  };
  Batch batch(std::int64_t index) const;
  Loader::Plan begin_loading() const;
  void fill(std::int64_t index, std::int64_t part, Scratch& scratch) const;
  void submit(const Hooks& hooks);
  void collect(const Hooks& hooks);

  Runner& runner_;
  SampleOrder order_;
  std::int64_t first_position_;
  std::int64_t batches_;
  std::int64_t epoch_;
  Tracer* tracer_;
  std::array<Step, Engine::kMaxInFlight> in_flight_;
  std::vector<kernels::StepInput> inputs_;
  Loader::Plan plan_;
  std::int64_t submitted_ = 0;
  std::int64_t collected_ = 0;
  Loader loader_;
};

/// For each output, the floats of a step's samples along the first axis. `results` are this rank's,
/// and `outputs` their shapes for one sample. The process group calls it together, and its first
/// rank gets them.
std::vector<Sample> gather_outputs(const EpochIterator::Step& step, const std::byte* results,
                                   const std::vector<Shape>& outputs, const ProcessGroup& group,
                                   World& world);

}  // namespace trainer
