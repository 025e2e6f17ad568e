#pragma once

#include <functional>

#include "base/arguments.h"
#include "graph/operations/activation.h"

namespace trainer {

/// One of Keras's activations.
struct NamedActivation {
  ScalarOp kind = ScalarOp::copy;
  std::function<TensorId(Graph&, TensorId)> then;  ///< For those that are no one scalar operation.
  bool is_softmax = false;  ///< Or its logarithm. It works on the last axis, not on each element.

  /// A name, or one of the layers that `from_layer` takes.
  static NamedActivation parse(const Config* name);
  /// ReLU, LeakyReLU or ELU, with its arguments.
  static NamedActivation from_layer(Arguments& arguments);
  TensorId apply(Graph& graph, TensorId x, TensorId bias = {}) const;

  /// A loss reaches past these to the logits, so nothing may come after them.
  bool gives_probabilities() const { return is_softmax || kind == ScalarOp::sigmoid; }
};

}  // namespace trainer
