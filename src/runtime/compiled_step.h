#pragma once

#include "kernels/step.h"
#include "runtime/engine.h"
#include "step/planner.h"

namespace trainer {

/// A step's programs in an engine, and the copies that take each one's part of a batch there.
class CompiledStep {
 public:
  CompiledStep() = default;
  /// `host` is the layout of the rank's whole local batch.
  CompiledStep(Engine& engine, StepGraphs graphs, const BatchLayout& host);

  /// The layout's, and room behind it for each micro-batch's StepInput.
  std::size_t batch_bytes() const { return batch_bytes_; }

  /// `inputs` has one for each phase.
  void submit(Engine& engine, std::span<const kernels::StepInput> inputs, std::byte* batch,
              Timeline::Detail detail = Timeline::Detail::none) const;

 private:
  struct Header {
    std::size_t offset;
    std::uint32_t first_row;
    std::size_t phase;
    std::uint64_t pass;
  };
  std::vector<Engine::Run> runs_;
  std::vector<Header> headers_;
  std::size_t batch_bytes_ = 0;
};

/// The quickest training step that fits the planner's device and memory limit, for one size of
/// batch. It refuses one that cannot fit.
CompiledStep compile(Engine& engine, const StepPlanner& planner, const BatchLayout& fields,
                     const LocalBatch& local_batch);

void write_rate_factors(Engine& engine, const Variables& variables, const ParameterGroup& group,
                        const MemoryMap::Group& place);

/// Once the engine has started: gives each group its variables' learning-rate factors, and its
/// state.
void initialize_optimizers(Engine& engine, const StepSpec& spec,
                           const std::vector<kernels::StepState>& states);

}  // namespace trainer
