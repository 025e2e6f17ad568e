#pragma once

#include "support/run_test.h"

namespace trainer::testing {

/// Writes job.yaml and data.h5: a GAN for 6 x 6 pictures, with batch norm in both networks,
/// dropout, an optimizer for each, and a critic that takes two updates a step.
inline void write_adversarial_job(const Workspace& folder, std::int64_t samples) {
  folder.write_hdf5("data.h5", {{"x", random_tensor({samples, 6, 6, 1}, 1)}});
  folder.write("job.yaml", R"(
networks:
  generator:
    - Input: {shape: [5]}
    - Dense: {units: 72, use_bias: false}
    - Reshape: {target_shape: [3, 3, 8]}
    - BatchNormalization: {momentum: 0.5}
    - Conv2DTranspose: {filters: 1, kernel_size: 4, strides: 2, padding: same, activation: tanh}
  critic:
    - Input: {shape: [6, 6, 1]}
    - Conv2D: {filters: 8, kernel_size: 3, strides: 2, padding: same, use_bias: false}
    - BatchNormalization: {momentum: 0.5}
    - Activation: {activation: tanh}
    - Flatten
    - Dropout: {rate: 0.2}
    - Dense: {units: 1}
data: data.h5
optimizer: {SGD: {learning_rate: 0.05, momentum: 0.5}}
phases:
  - train: critic
    repeat: 2
    optimizer: rmsprop
    loss: |
      fake = generator(random.uniform(5, -1, 1))
      return binary_crossentropy(1, critic(x)) + binary_crossentropy(0, critic(fake))
  - train: generator
    learning-rate: 0.1
    loss: binary_crossentropy(1, critic(generator(random.uniform(5, -1, 1))))
batch-size: 8
)");
}

}  // namespace trainer::testing
