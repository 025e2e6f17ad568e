#pragma once

// Results are fp32, and keep the reduced axes, with size 1.

#include "graph/graph.h"

namespace trainer {

/// `reduce` turns a minimum into a maximum, so no node has one.
enum class Reduction { sum, maximum, minimum };

/// A sum or a maximum over adjacent axes. x -> (result, the partial results of a long axis...)
struct Reduce {
  static constexpr Traits kTraits{.name = "reduce"};
  Reduction kind;
  Axes axes;
  int length;  ///< Of the axes together.
  int inner;   ///< Of those after them.

  void launch(const Operands& io, kernels::Launcher& launcher) const;
  void differentiate(Backward& backward) const;
};

TensorId reduce(Graph& graph, Reduction kind, TensorId x, const Axes& axes);
TensorId mean(Graph& graph, TensorId x, const Axes& axes);

/// The place of the largest value; the first, where several are equal.
TensorId argmax(Graph& graph, TensorId x, std::size_t axis);

/// The sum of each element and those before it, in about log2(length) passes.
TensorId cumulative_sum(Graph& graph, TensorId x, std::size_t axis);

/// Undoes a broadcast from `shape`, by summing.
TensorId sum_to(Graph& graph, TensorId x, const Shape& shape);

}  // namespace trainer
