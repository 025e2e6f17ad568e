#pragma once

#include "kernels/step.h"
#include "runtime/engine.h"
#include "step/step_graphs.h"

namespace trainer {

/// A step's programs in an engine, and the copies that take each one's part of a batch there.
class CompiledStep {
 public:
  CompiledStep() = default;
  /// `host` is the layout of the rank's whole share.
  CompiledStep(Engine& engine, StepGraphs graphs, const BatchLayout& host);

  /// The layout's, and room behind it for each micro-batch's StepInput.
  std::size_t batch_bytes() const { return batch_bytes_; }

  void submit(Engine& engine, const kernels::StepInput& input, std::byte* batch,
              Timeline::Detail detail = Timeline::Detail::none) const;

 private:
  struct Header {
    std::size_t offset;
    std::uint32_t first_row;
  };
  std::vector<Engine::Run> runs_;
  std::vector<Header> headers_;
  std::size_t batch_bytes_ = 0;
};

}  // namespace trainer
