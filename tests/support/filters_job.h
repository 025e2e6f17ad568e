#pragma once

#include "support/run_test.h"

namespace trainer::testing {

/// One step of a network whose filters reach a GPU's library in every way: with few channels, used
/// twice, in slices, reshaped and with a penalty. Its convolutions have every kind of epilogue.
inline void write_filters_job(const RunTest& test) {
  test.write_hdf5("data.h5",
                  {{"x", random_tensor({6, 4, 4, 3}, 1)}, {"y", random_labels({6}, 3, 2)}});
  test.write("job.yaml", R"(
model:
  - Input: {shape: [4, 4, 3]}
  - Conv2D: {filters: 16, kernel_size: 2, padding: same, activation: relu, name: stem}
  - Conv2D: {filters: 16, kernel_size: 1, activation: relu, name: shared}
  - Reuse: {layer: shared, name: again}
  - Add: {inputs: [stem, again], name: skip}
  - DepthwiseConv2D: {kernel_size: 3, strides: 2, padding: same}
  - Conv2DTranspose: {filters: 16, kernel_size: 2, strides: 2, name: up}
  - Concatenate: {inputs: [skip, up]}
  - Conv2D: {filters: 8, kernel_size: 1, activation: relu, kernel_regularizer: l2}
  - Flatten
  - Dense: {units: 8, activation: relu}
  - Dense: {units: 3, activation: softmax}
data: data.h5
loss: sparse_categorical_crossentropy
optimizer: sgd
learning-rate: 0.2
batch-size: 6
max-steps: 1
)");
}

}  // namespace trainer::testing
