#pragma once

// A convolution and its epilogue as a graph of cuDNN's.

#include "device/cuda/cudnn_graph.h"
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

class CudnnConvolution : public CudnnGraph {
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

  void run(const Pointers& pointers, void* workspace) const;

 private:
  Epilogue epilogue_;
  Arrays arrays_;
};

}  // namespace trainer
