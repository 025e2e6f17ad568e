#pragma once

// One of cuDNN's graphs of products, reductions and pointwise operations, as attention is stated.
// It is computed operation by operation, with no knowledge of what the whole is meant to be.

#include "simulated_gpu/cudnn_graph.h"

namespace simulated_gpu {

class FusedGraph {
 public:
  explicit FusedGraph(const Descriptor& graph);

  static bool states_one(const Descriptor& graph);
  /// Refuses what a card would. The result has read the numbers that are passed by value.
  FusedGraph bound_to(const CudnnGraph::Addresses& addresses, const Range& workspace) const;
  void execute() const;

 private:
  struct Tensor {
    explicit Tensor(const Descriptor& tensor);
    std::size_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

    std::int64_t id;
    cudnnDataType_t type;
    std::vector<std::int64_t> sizes, strides;
    bool is_virtual, is_by_value;
  };
  struct Operation {
    cudnnBackendDescriptorType_t type;
    int mode = 0;
    std::int64_t axis = 0;
    std::vector<Tensor> inputs;
    std::optional<Tensor> output;
  };
  using Arrays = std::map<std::int64_t, std::vector<double>>;

  static Operation read(const Descriptor& stated);
  static std::vector<double> compute(const Operation& operation, const Arrays& arrays);

  std::vector<Operation> operations_;
  CudnnGraph::Addresses addresses_;
  Arrays numbers_;
};

}  // namespace simulated_gpu
