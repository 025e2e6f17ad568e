#pragma once

#include "graph/graph.h"
#include "kernels/activation.h"

namespace trainer {

using kernels::Activation;

/// (x, optional bias) -> y
struct Activate {
  static constexpr Traits kTraits{.name = "activate", .in_place = true};
  Activation kind;

  void launch(const Operands& io, kernels::Launcher& device) const;
  void differentiate(Backward& backward) const;
};

/// (dy, y or x) -> dx
struct ActivationGradient {
  static constexpr Traits kTraits{.name = "activation_gradient", .in_place = true};
  Activation kind;

  void launch(const Operands& io, kernels::Launcher& device) const;
};

/// activation(x + bias), with an optional bias for each channel.
TensorId activate(Graph& graph, TensorId x, Activation kind, TensorId bias = {});

/// Over the last axis.
TensorId softmax(Graph& graph, TensorId x);

/// The logits that a softmax, or a sigmoid, made y from. Null where y came about otherwise.
TensorId softmax_logits(const Graph& graph, TensorId y);
TensorId sigmoid_logits(const Graph& graph, TensorId y);

}  // namespace trainer
