#pragma once

#include <optional>

#include "base/arguments.h"
#include "graph/operations/activation.h"
#include "kernels/unary.h"

namespace trainer {

/// One of Keras's activations.
struct NamedActivation {
  Activation kind = Activation::linear;  ///< Those that share a pass with the bias.
  TensorId (*then)(Graph&, TensorId) = nullptr;
  bool is_softmax = false;  ///< Or its logarithm. It works on the last axis, not on each element.
  std::optional<kernels::UnaryFunction> function;

  /// A name, or one of the layers that `from_layer` takes.
  static NamedActivation parse(const Config* name);
  /// ReLU, LeakyReLU or ELU, with its arguments.
  static NamedActivation from_layer(Arguments& arguments);
  TensorId apply(Graph& graph, TensorId x, TensorId bias = {}) const;

  /// A loss reaches past these to the logits, so nothing may come after them.
  bool gives_probabilities() const { return is_softmax || kind == Activation::sigmoid; }
};

}  // namespace trainer
