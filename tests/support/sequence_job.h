#pragma once

#include <algorithm>
#include <string>

#include "support/workspace.h"

namespace trainer::testing {

/// Writes job.yaml and its data. `layers` stand between an Input "x" of 6 steps and a Dense layer.
/// Steps of zeros fall anywhere, and one sample has no others. The last batch has one sample.
inline void write_sequence_job(const Workspace& workspace, const std::string& layers) {
  constexpr std::int64_t kSamples = 17;
  constexpr std::int64_t kSteps = 6;
  constexpr std::int64_t kFeatures = 3;
  Tensor x = random_tensor({kSamples, kSteps, kFeatures}, 1);
  const Tensor draws = random_labels({kSamples, kSteps}, 3, 2);
  for (std::int64_t step = 0; step < kSamples * kSteps; ++step) {
    if (draws.values[step] == 0 || step / kSteps == 2) {
      std::fill_n(&x.values[step * kFeatures], kFeatures, 0.0F);
    }
  }
  workspace.write_hdf5("data.h5", {{"x", x}, {"y", random_tensor({kSamples, 2}, 3)}});
  for (float& value : x.values) value *= 0.5F;
  workspace.write_hdf5("held.h5", {{"x", x}, {"y", random_tensor({kSamples, 2}, 4)}});
  workspace.write("job.yaml", "model:\n  - Input: {shape: [6, 3], name: x}" + layers + R"(
  - Dense: {units: 2}
data: data.h5
validation: held.h5
loss: mean_squared_error
optimizer: sgd
learning-rate: 0.2
batch-size: 8
epochs: 2
)");
}

/// Every kind of cell, on the libraries and unrolled, with masks and both kinds of dropout.
inline constexpr const char* kMixedRecurrentLayers = R"(
  - Masking
  - Bidirectional: {layer: {LSTM: {units: 3, return_sequences: true, dropout: 0.3}}}
  - GRU: {units: 4, return_sequences: true, dropout: 0.2, recurrent_dropout: 0.3}
  - SimpleRNN: {units: 4, return_sequences: true}
  - GRU: {units: 5, go_backwards: true})";

}  // namespace trainer::testing
