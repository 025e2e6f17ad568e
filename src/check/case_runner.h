#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "check/cases.h"
#include "device/program.h"

namespace trainer {

using Arrays = std::vector<std::vector<float>>;

/// One case, compiled for a device with its gradients.
class CaseRunner {
 public:
  enum class Memory {
    planned,  ///< As in a real step, with reuse and in-place operations.
    guarded,  ///< Every tensor apart, followed by bytes that must not change.
  };
  struct Results {
    Arrays outputs;
    Arrays gradients;  ///< One for each input; empty for a fixed one.
  };

  /// Without a target, it fuses what the device can run.
  CaseRunner(const Case& problem, Device& device, DataType activations, Memory memory,
             const std::optional<FusionTarget>& target = std::nullopt);

  Arrays inputs(int variant) const;
  /// The gradients are those of the sum of the first output times these.
  const std::vector<float>& cotangent() const { return cotangent_; }
  const Graph& graph() const { return program_->graph(); }

  /// Fresh memory holds NaN. Throws a RunError if a guard has changed.
  Results run(const Arrays& inputs);
  /// Later runs replay one capture of the program.
  void capture();

 private:
  struct Slice {
    std::size_t offset = 0;
    std::size_t bytes = 0;
  };
  Slice reserve(std::size_t bytes);
  Slice keep(Graph& graph, TensorId tensor);
  void add_gradients(Graph& graph, const TensorIds& sources, TensorId output);
  void require_guards(std::vector<std::byte> image) const;

  const Case& problem_;
  Device& device_;
  std::vector<Slice> all_, inputs_, outputs_, gradients_;
  Slice cotangent_slice_;
  std::size_t bytes_ = 0;  ///< Of the slices and their guards. The arena and its guard follow.
  std::vector<float> cotangent_;
  std::unique_ptr<Program> program_;
  Buffer memory_;
  std::function<void()> enqueue_;
};

}  // namespace trainer
