#pragma once

// A convolution as the real cuDNN's descriptors state it, and its arithmetic by definition.

#include <cudnn.h>

#include <array>
#include <vector>

#include "simulated_gpu/numbers.h"

namespace simulated_gpu {

/// Also the index of each in an array of all three.
enum Role { role_x, role_w, role_y };

/// Batch or filter, channel, and three axes of space. With two, the last has size 1.
struct Layout {
  std::array<int, 5> sizes{1, 1, 1, 1, 1};
  std::array<int, 5> strides{};

  std::size_t count() const;
};

struct Convolution {
  /// Refuses descriptors that do not fit each other.
  Convolution(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
              cudnnConvolutionDescriptor_t convolution);

  /// Computes the array `written` from the two others: y itself, or the gradient of x or w.
  void compute(Role written, std::array<std::vector<double>, 3>& arrays) const;

  std::array<Layout, 3> layouts;
  Storage storage = Storage::f32;
  bool channels_last = false;
  std::array<int, 3> padding{};
  std::array<int, 3> strides{1, 1, 1};
  std::array<int, 3> dilations{1, 1, 1};
  int groups = 1;
  bool flips = false;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

}  // namespace simulated_gpu
