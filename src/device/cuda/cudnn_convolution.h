#pragma once

// Every call to cuDNN's legacy convolution interface, which is the same in cuDNN 8.9 and 9.

#include <optional>
#include <vector>

#include "device/cuda/nvidia.h"
#include "device/device.h"
#include "graph/operations/convolution.h"

namespace trainer {

/// A strided array. Axes are in cuDNN's order, whatever their order in memory: batch, channels,
/// space for a tensor, and out, in, window for a filter.
struct Strided {
  DataType type = DataType::f32;
  std::vector<int> sizes;
  std::vector<int> strides;

  static Strided dense(DataType type, std::vector<int> sizes, bool channels_last);
  std::size_t bytes() const;
  bool operator==(const Strided&) const = default;
};

/// One pass of a convolution with symmetric padding, on dense arrays in one of the two layouts.
class CudnnConvolution {
 public:
  struct Arrays {
    Strided x, w, y;
    bool channels_last;
  };

  /// Takes the stride, the dilation and `pad_before` from the problem's window.
  CudnnConvolution(cudnnHandle_t handle, const Convolution& problem, const Arrays& arrays);

  struct Demands {
    std::size_t workspace_limit;
    bool repeatable;
  };
  /// Takes the best algorithm that meets the demands and that the card runs, if there is one.
  bool choose_algorithm(const DeviceOptions& options, const Demands& demands);

  /// Why there is none, in cuDNN's words.
  const char* objection() const { return cudnnGetErrorString(objection_); }

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// The pass decides which of the three is written.
  void run(void* x, void* w, void* y, void* workspace) const;

 private:
  /// An algorithm is only valid with the math type that it was listed with.
  struct Candidate {
    int algorithm;
    cudnnMathType_t math;
  };
  std::vector<Candidate> list_candidates(bool timed, bool repeatable) const;
  std::optional<std::size_t> query_workspace(int algorithm) const;
  void set_math(cudnnMathType_t math);
  bool passes_trial() const;
  bool succeeded(cudnnStatus_t status) const;
  cudnnStatus_t start(void* x, void* w, void* y, void* workspace) const;

  cudnnHandle_t handle_;
  Convolution::Pass pass_;
  DataType type_;
  std::size_t x_bytes_, w_bytes_, y_bytes_;
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x_, y_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
  mutable cudnnStatus_t objection_ = CUDNN_STATUS_NOT_SUPPORTED;
  int algorithm_ = 0;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace trainer
