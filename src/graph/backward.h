#pragma once

#include <functional>
#include <set>
#include <vector>

#include "graph/graph.h"

namespace trainer {

/// A tensor whose gradient is known from the start, such as a loss.
struct Seed {
  TensorId tensor;
  TensorId gradient;
};

/// Receives a wanted tensor's position in the list, and its finished gradient.
using GradientSink = std::function<void(std::size_t wanted, TensorId gradient)>;

/// Appends the backward pass to the graph. `sink` is called once for each wanted tensor, as early
/// as possible, so the nodes that it adds run while the rest of backward is still to come.
/// Nothing later reads the gradient that it gets, so it may change that in place.
void differentiate(Graph& graph, const std::vector<Seed>& seeds, const TensorIds& wanted,
                   const GradientSink& sink);

/// Whether a gradient flows from y to any of these.
bool has_gradient_path(Graph& graph, TensorId y, const TensorIds& wanted);

/// For a gradient that is asked of an operation which has none.
[[noreturn]] void refuse_gradient(std::string_view operation);

/// What an operation sees of the backward pass.
class Backward {
 public:
  Graph& graph() const { return graph_; }
  const Node& node() const { return *node_; }
  std::size_t input_count() const { return node_->inputs.size(); }
  TensorId input(std::size_t index) const { return node_->inputs[index]; }
  TensorId output(std::size_t index = 0) const { return node_->outputs[index]; }
  /// Of an output. Where gradients flow through several, those that nothing used have none.
  TensorId gradient(std::size_t index = 0) const { return gradients_[output(index).index]; }

  /// Whether an input leads back to a wanted tensor.
  bool needs(std::size_t index) const {
    return index < input_count() && leads_to_wanted_[input(index).index];
  }
  /// Adds to an input's gradient, if it needs one.
  void give(std::size_t index, TensorId gradient);

 private:
  friend void differentiate(Graph&, const std::vector<Seed>&, const TensorIds&,
                            const GradientSink&);
  friend bool has_gradient_path(Graph&, TensorId, const TensorIds&);
  Backward(Graph& graph, const TensorIds& wanted);
  bool is_reached() const;
  void accumulate(TensorId tensor, TensorId gradient);
  /// Returns the tensor's gradient, which is needed no longer. It may be null.
  TensorId release(TensorId tensor);

  Graph& graph_;
  const Node* node_ = nullptr;
  std::vector<bool> leads_to_wanted_;
  TensorIds gradients_;
  std::multiset<TensorId> pending_;  ///< The owners of the gradients that are still needed.
};

}  // namespace trainer
