#pragma once

// A convolution and its epilogue as a graph of cuDNN's, and the engines that can run it.

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "device/cuda/cudnn_descriptor.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {

/// A dense array. Axes are in cuDNN's order, whatever their order in memory: batch, channels,
/// space for a tensor, and out, in, window for a filter.
struct CudnnArray {
  DataType type = DataType::f32;
  Shape sizes;
  Shape strides;

  static CudnnArray dense(DataType type, Shape sizes, bool channels_last);
  std::size_t bytes() const { return TensorSpec{sizes, type}.bytes(); }
  bool operator==(const CudnnArray&) const = default;
};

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

class CudnnConvolution {
 public:
  struct Arrays {
    CudnnArray x, w, y;

    std::size_t bytes() const { return x.bytes() + w.bytes() + y.bytes(); }
    const CudnnArray& result(Convolution::Pass pass) const;
  };
  /// The pass decides which of the first three is written.
  struct Pointers {
    void *x, *w, *y, *addend, *bias, *mask;
  };

  /// The bias has the data's type. The card must outlive it.
  CudnnConvolution(const CudnnCard& card, Convolution::Pass pass, const Window& window,
                   const Epilogue& epilogue, Arrays arrays);

  const Arrays& arrays() const { return arrays_; }
  const Epilogue& epilogue() const { return epilogue_; }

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
  void run(const Pointers& pointers, void* workspace) const;

 private:
  struct Plan {
    CudnnEngine engine;
    CudnnDescriptor built;
  };
  std::optional<Plan> build(const CudnnEngine& engine);
  std::optional<float> try_out(const Plan& plan, bool is_timed);
  cudnnStatus_t start(const Plan& plan, const Pointers& pointers, void* workspace) const;
  bool succeeded(cudnnStatus_t status);

  const CudnnCard* card_;
  Convolution::Pass pass_;
  Epilogue epilogue_;
  Arrays arrays_;
  CudnnDescriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  cudnnStatus_t objection_ = CUDNN_STATUS_NOT_SUPPORTED;
  bool is_supported_ = false;
  std::optional<Plan> plan_;
};

}  // namespace trainer
