#pragma once

#include "support/run_test.h"

namespace trainer::testing {

/// job.yaml and data.h5: causal attention with grouped heads on padded tokens, and then plain
/// attention, with heads as wide as cuDNN needs them.
inline void write_transformer_job(const RunTest& test) {
  test.write_hdf5("data.h5",
                  {{"x", random_labels({17, 12}, 6, 1)}, {"y", random_tensor({17, 2}, 2)}});
  test.write("job.yaml", R"(
model:
  - Input: {shape: [12]}
  - Embedding: {input_dim: 6, output_dim: 8, mask_zero: true, embeddings_initializer: he_normal}
  - GroupQueryAttention: {head_dim: 8, num_query_heads: 4, num_key_value_heads: 2, use_causal_mask: true}
  - RMSNormalization
  - MultiHeadAttention: {num_heads: 2, key_dim: 8, value_dim: 16, kernel_constraint: max_norm}
  - Flatten
  - SpectralNormalization: {layer: {Dense: {units: 2}}}
data: data.h5
loss: mean_squared_error
optimizer: sgd
learning-rate: 0.01
batch-size: 8
threads: 1
)");
}

}  // namespace trainer::testing
