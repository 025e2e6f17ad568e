#pragma once

#include "runtime/run_plan.h"

namespace trainer {

/// A few samples of a generative model, for the report. Their noise is the same in every epoch, and
/// so are the training samples that they may start from. Only rank 0 has one.
class Preview final : public Dataset {
 public:
  /// Before training is planned: holds the least that it needs.
  static void make_room(StepPlanner& planner, const BatchLayout& fields);

  Preview(Engine& engine, StepPlanner& planner, const Dataset& training);

  std::vector<Sample> draw();

 private:
  static constexpr std::int64_t kSamples = 32;

  std::int64_t size() const override { return std::min(kSamples, training_.size()); }
  BatchLayout fields() const override { return training_.fields(); }
  void begin_batch(const BatchLayout& layout, std::byte* batch) const override {
    training_.begin_batch(layout, batch);
  }
  void read(std::int64_t sample, std::int64_t /*epoch*/, const BatchRow& to,
            Scratch& scratch) const override {
    training_.peek(sample * training_.size() / size(), to, scratch);
  }
  int threads() const override { return 1; }
  Names take_notes() const override { return {}; }

  const Dataset& training_;
  Shape shape_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace trainer
