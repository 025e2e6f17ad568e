#pragma once

// Jobs whose activations outweigh their weights, so that a limit has something to save.

#include "support/run_test.h"

namespace trainer::testing {

/// A residual network with batch norm and dropout, for two plain SGD steps of 16 and one of 5.
inline void write_deep_job(const RunTest& test, int side) {
  test.write_hdf5("data.h5",
                  {{"x", random_tensor({37, side, side, 1}, 1)}, {"y", random_labels({37}, 3, 2)}});
  const std::string size = std::to_string(side);
  std::string job = "model:\n  - Input: {shape: [" + size + ", " + size + ", 1]}\n" +
                    "  - Conv2D: {filters: 4, kernel_size: 1, name: block0}\n";
  for (int block = 1; block <= 10; ++block) {
    job +=
        "  - Conv2D: {filters: 4, kernel_size: 1, use_bias: false}\n"
        "  - BatchNormalization: {momentum: 0.5}\n"
        "  - Activation: {activation: tanh}\n"
        "  - Dropout: {rate: 0.1, name: branch" +
        std::to_string(block) + "}\n" + "  - Add: {inputs: [block" + std::to_string(block - 1) +
        ", branch" + std::to_string(block) + "], name: block" + std::to_string(block) + "}\n";
  }
  test.write("job.yaml", job + R"(  - GlobalAveragePooling2D
  - Dense: {units: 3, activation: softmax}
data: data.h5
loss: sparse_categorical_crossentropy
optimizer: sgd
learning-rate: 0.05
batch-size: 16
)");
}

/// A small U-Net with L2, dropout, class weights and ignored pixels, for steps of 16, 16 and 5.
inline void write_mask_job(const RunTest& test) {
  Tensor masks = random_labels({37, 8, 8}, 4, 2);
  // The first samples have far fewer labelled pixels, so a count by micro-batch would show.
  std::fill_n(masks.values.begin(), 250, 3);
  test.write_hdf5("data.h5", {{"x", random_tensor({37, 8, 8, 2}, 1)}, {"y", masks}});
  test.write_hdf5("held.h5", {{"x", random_tensor({37, 8, 8, 2}, 3)}, {"y", masks}});
  test.write("job.yaml", R"(
model:
  - Input: {shape: [8, 8, 2]}
  - Conv2D: {filters: 16, kernel_size: 1, activation: tanh, kernel_regularizer: l2, name: down}
  - MaxPooling2D
  - Dropout: {rate: 0.25}
  - Conv2DTranspose: {filters: 16, kernel_size: 2, strides: 2, activation: tanh, name: up}
  - Concatenate: {inputs: [down, up]}
  - Conv2D: {filters: 3, kernel_size: 3, padding: same, activation: softmax}
data: data.h5
validation: held.h5
loss: {SparseCategoricalCrossentropy: {ignore_class: 3}}
class-weight: {0: 0.5, 2: 3}
metrics: [accuracy]
optimizer: sgd
learning-rate: 0.2
batch-size: 16
no-shuffle: true
)");
}

inline std::int64_t planned_bytes(const Config& document, std::size_t rank = 0) {
  return document.at("ranks").items.at(rank).at("planned_bytes").integer(0, INT64_MAX);
}

/// Each rank held exactly what it had planned, and at most its limit.
inline void expect_within(const Config& summary, const std::vector<std::int64_t>& limits) {
  for (std::size_t rank = 0; rank < limits.size(); ++rank) {
    const std::int64_t peak =
        summary.at("ranks").items.at(rank).at("peak_bytes").integer(0, INT64_MAX);
    EXPECT_EQ(peak, planned_bytes(summary, rank));
    EXPECT_LE(peak, limits[rank]);
  }
}

}  // namespace trainer::testing
