#pragma once

// The operations that end a training step. They work on whole flat buffers, seen as matrices with
// kBlockWidth columns, and change some of their inputs.

#include "graph/graph.h"
#include "kernels/optimizer.h"

namespace trainer {

/// Variables start on a row of this many floats.
inline constexpr std::int64_t kBlockWidth = kAlignment / sizeof(float);

struct StepTensors {
  TensorId input;  ///< A kernels::StepInput.
  TensorId state;  ///< A kernels::StepState.
};

/// The gradient of a loss's sum: the loss scale over the global `count` of its terms.
TensorId loss_seed(Graph& graph, const StepTensors& step, TensorId count);

/// This rank's requests, as floats that can be all-reduced.
TensorId post_requests(Graph& graph, const StepTensors& step);

/// What must be finite for a step to apply. Each is the same on every rank.
struct MustBeFinite {
  TensorId totals, gradient_squares, statistics;
};

/// Of a flat buffer, for each column.
TensorId square_sums(Graph& graph, TensorId x);

/// Records the step's status and the rule's bias correction in its state. Returns a
/// kernels::StepStatus.
TensorId check_finite(Graph& graph, const StepTensors& step, const MustBeFinite& checked,
                      bool scales_loss, const kernels::UpdateRule& rule);

struct Updated {
  TensorId weights, gradients;
  TensorId rate_factors;  ///< For each row, one on the learning rate and one on the weight decay.
  TensorIds slots;        ///< As many as the rule keeps.
};

/// After the finite check: shortens gradients that are part of a vector whose squares add up to
/// `square_sum`, so that its norm is at most `limit`.
void clip_norm(Graph& graph, const StepTensors& step, TensorId square_sum, TensorId gradients,
               float limit);

struct Averaging {
  float momentum = 0;
  int overwrite_every = 0;  ///< Updates, after which the weights become their average. Or never.
};

// These do nothing unless the finite check has let the step through.
void update(Graph& graph, const StepTensors& step, const Updated& updated,
            const kernels::UpdateRule& rule);
void average_weights(Graph& graph, const StepTensors& step, TensorId weights, TensorId averages,
                     const Averaging& averaging);
void commit(Graph& graph, const StepTensors& step, TensorId from, TensorId to);

}  // namespace trainer
