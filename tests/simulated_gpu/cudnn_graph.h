#pragma once

// One of cuDNN's operation graphs: a convolution, and then a chain of pointwise operations.

#include <map>
#include <optional>

#include "simulated_gpu/convolution.h"
#include "simulated_gpu/cudnn_descriptor.h"
#include "simulated_gpu/memory.h"
#include "simulated_gpu/numbers.h"

namespace simulated_gpu {

struct GraphTensor {
  explicit GraphTensor(const Descriptor& tensor);

  std::int64_t id;
  Storage storage;
  int rank;
  Layout layout;
  std::size_t alignment;
  bool is_virtual;
};

class CudnnGraph {
 public:
  /// By a tensor's id.
  using Addresses = std::map<std::int64_t, void*>;

  /// Refuses operations that do not fit each other, or that are not modelled.
  explicit CudnnGraph(const Descriptor& graph);

  const Convolution& convolution() const { return convolution_; }
  Storage storage() const { return result_.storage; }
  bool has_epilogue() const { return !steps_.empty(); }
  /// Forward with an optional addend, a bias of the data's type and an optional ReLU; or no
  /// epilogue.
  bool is_precompiled() const;

  /// Refuses what a card would.
  void check(const Addresses& addresses, const Range& workspace) const;
  void execute(const Addresses& addresses, Narrowing narrowing, bool is_repeatable) const;

 private:
  struct Step {
    cudnnPointwiseMode_t mode;
    std::optional<GraphTensor> operand;

    bool is_bias(const GraphTensor& result) const;
  };
  CudnnGraph(const Descriptor& convolution, const std::vector<void*>& operations);
  void add_step(const Descriptor& operation);

  Role written_;
  std::vector<GraphTensor> tensors_;  ///< By Role.
  Convolution convolution_;
  std::vector<Step> steps_;
  GraphTensor result_;
};

}  // namespace simulated_gpu
