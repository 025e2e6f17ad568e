#pragma once

// A graph of cuDNN's operations, and the engines that can run it.

#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "device/cuda/cudnn_descriptor.h"
#include "graph/tensor.h"

namespace trainer {

cudnnDataType_t cudnn_data_type(DataType type);

/// The card that cuDNN plans for. It has a handle if it is there, and a description if it is not.
struct CudnnCard {
  std::string name;
  std::size_t memory_bytes = 0;
  cudnnHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;  ///< The handle's.
  std::optional<CudnnDescriptor> description;
};

/// One way to run a graph.
struct CudnnEngine {
  /// By cudnnBackendNumericalNote_t, with room for those of later versions.
  using Notes = std::bitset<32>;

  CudnnDescriptor config;
  Notes notes;
  bool is_compiled_at_run_time = false;  ///< Which takes a second or two.
  std::size_t workspace_bytes = 0;
};

class CudnnGraph {
 public:
  /// By a tensor's id.
  using Addresses = std::map<std::int64_t, void*>;
  struct Definition {
    const char* task;  ///< For messages, as in "running a convolution".
    std::vector<CudnnDescriptor> operations;
    std::map<std::int64_t, std::size_t> stored_bytes;  ///< Of the tensors in device memory.
    std::map<std::int64_t, float> numbers;             ///< Those that are passed by value.
  };

  /// The card must outlive it.
  CudnnGraph(const CudnnCard& card, Definition definition);

  /// The likely fastest come first.
  std::vector<CudnnEngine> list_engines(cudnnBackendHeurMode_t mode);

  /// Takes the first engine that builds and runs within the limit, or the fastest of the first
  /// `rivals` that do. False if none does.
  bool adopt(const std::vector<CudnnEngine>& engines, std::size_t workspace_limit,
             std::size_t rivals);
  /// Why there was none, in cuDNN's words.
  const char* objection() const { return cudnnGetErrorString(objection_); }

  // Once it has adopted one.
  const CudnnEngine& engine() const { return plan_.value().engine; }
  /// An address that the graph has no tensor for is ignored.
  void run(const Addresses& addresses, void* workspace) const;

 private:
  struct Plan {
    CudnnEngine engine;
    CudnnDescriptor built;
  };
  std::optional<Plan> build(const CudnnEngine& engine);
  std::optional<float> try_out(const Plan& plan, bool is_timed);
  cudnnStatus_t start(const Plan& plan, const Addresses& addresses, void* workspace) const;
  bool succeeded(cudnnStatus_t status);

  const CudnnCard* card_;
  Definition definition_;
  CudnnDescriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  cudnnStatus_t objection_ = CUDNN_STATUS_NOT_SUPPORTED;
  bool is_supported_ = false;
  std::optional<Plan> plan_;
};

}  // namespace trainer
