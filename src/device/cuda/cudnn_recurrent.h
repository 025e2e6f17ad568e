#pragma once

// Every call to cuDNN's RNN v8 interface.

#include "base/precision.h"
#include "device/cuda/nvidia.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {

/// One layer in one direction, over batch-major sequences that all have the full length.
class CudnnRecurrent {
 public:
  CudnnRecurrent(cudnnHandle_t handle, const Recurrent& problem, Precision precision);

  /// Byte offsets into the opaque weight space. A matrix is (units, what it multiplies).
  struct GatePlace {
    std::size_t matrix, bias;
  };
  /// The gates that take x, then those that take h, each in cuDNN's order.
  std::vector<GatePlace> gate_places() const;

  struct Sizes {
    std::size_t workspace, reserve;
  };
  Sizes sizes(bool training) const;
  std::size_t weight_bytes() const { return weight_bytes_; }

  /// Device memory.
  struct Spaces {
    const std::int32_t* lengths;
    void *weights, *weight_gradients, *workspace, *reserve;
    Sizes sizes;
  };
  using Arrays = RecurrentOperands::Arrays;
  /// Without a reserve, it runs for inference.
  void forward(const Arrays& values, const Spaces& spaces) const;
  /// Adds to the weights' gradients.
  void backward(const Arrays& values, const Arrays& gradients, const Spaces& spaces) const;

 private:
  using Tensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  cudnnHandle_t handle_;
  Recurrent problem_;
  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> no_dropout_;
  Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> cell_;
  Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor> x_, y_;
  Tensor state_;
  std::size_t weight_bytes_ = 0;
};

}  // namespace trainer
