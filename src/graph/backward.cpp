#include "graph/backward.h"

#include <algorithm>
#include <span>

#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

std::span<const TensorId> differentiable_outputs(const Node& node) {
  return {node.outputs.data(),
          std::min(node.outputs.size(), node.operation.traits().gradient_outputs)};
}

}  // namespace

Backward::Backward(Graph& graph, const TensorIds& wanted)
    : graph_(graph), leads_to_wanted_(graph.tensor_count()), gradients_(graph.tensor_count()) {
  for (const TensorId tensor : wanted) leads_to_wanted_[tensor.index] = true;
  const auto leads = [&](TensorId tensor) -> bool { return leads_to_wanted_[tensor.index]; };
  for (const Node& node : graph.nodes()) {
    if (node.operation.has_gradient() && std::ranges::any_of(node.inputs, leads)) {
      for (const TensorId output : differentiable_outputs(node)) {
        leads_to_wanted_[output.index] = true;
      }
    }
  }
}

bool Backward::is_reached() const {
  return std::ranges::any_of(differentiable_outputs(*node_), [&](TensorId output) {
    return leads_to_wanted_[output.index] && gradients_[output.index];
  });
}

void Backward::give(std::size_t index, TensorId gradient) {
  if (needs(index)) accumulate(input(index), gradient);
}

void Backward::accumulate(TensorId tensor, TensorId gradient) {
  ensure(graph_.shape(gradient) == graph_.shape(tensor), "a gradient has its tensor's shape");
  gradient = cast(graph_, gradient, graph_.spec(tensor).type);
  TensorId& total = gradients_[tensor.index];
  total = total ? add(graph_, total, gradient) : gradient;
}

void differentiate(Graph& graph, const std::vector<Seed>& seeds, const TensorIds& wanted,
                   const GradientSink& sink) {
  const std::size_t forward_nodes = graph.nodes().size();
  Backward backward(graph, wanted);
  graph.begin_backward();

  // A gradient is finished once backward has passed the first node that reads its tensor.
  std::vector<std::size_t> first_reader(graph.tensor_count(), 0);
  for (std::size_t n = forward_nodes; n-- > 0;) {
    for (const TensorId input : graph.nodes()[n].inputs) first_reader[input.index] = n;
  }
  std::vector<std::vector<std::size_t>> finished_at(forward_nodes);
  for (std::size_t w = 0; w < wanted.size(); ++w) {
    finished_at.at(first_reader[wanted[w].index]).push_back(w);
  }

  for (const Seed& seed : seeds) backward.accumulate(seed.tensor, seed.gradient);
  for (std::size_t n = forward_nodes; n-- > 0;) {
    const Node& node = graph.nodes()[n];
    backward.node_ = &node;
    graph.set_layer(node.layer);
    if (node.operation.has_gradient() && backward.is_reached()) {
      node.operation.differentiate(backward);
    }
    for (const std::size_t w : finished_at[n]) {
      const TensorId gradient = backward.gradients_[wanted[w].index];
      sink(w, gradient ? gradient : fill(graph, graph.spec(wanted[w]), 0));
    }
  }
  graph.set_layer("");
}

}  // namespace trainer
