#include "graph/backward.h"

#include <fmt/format.h>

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
    if (std::ranges::any_of(node.inputs, leads)) {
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
  const TensorId earlier = release(tensor);
  gradients_[tensor.index] = earlier ? add(graph_, earlier, gradient) : gradient;
  pending_.insert(graph_.owner(gradients_[tensor.index]));
}

TensorId Backward::release(TensorId tensor) {
  const TensorId gradient = std::exchange(gradients_[tensor.index], {});
  if (gradient) pending_.erase(pending_.find(graph_.owner(gradient)));
  return gradient;
}

bool has_gradient_path(Graph& graph, TensorId y, const TensorIds& wanted) {
  return Backward(graph, wanted).leads_to_wanted_[y.index];
}

void refuse_gradient(std::string_view operation) {
  throw InputError(fmt::format("training needs the gradient of '{}', which has none.", operation),
                   "Put stop_gradient round it, or freeze the layers before it.");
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
    if (backward.is_reached()) {
      if (!node.operation.has_gradient()) refuse_gradient(node.operation.traits().name);
      node.operation.differentiate(backward);
    }
    for (const TensorId output : node.outputs) backward.release(output);
    for (const std::size_t w : finished_at[n]) {
      TensorId gradient = backward.release(wanted[w]);
      if (!gradient) gradient = fill(graph, graph.spec(wanted[w]), 0);
      if (backward.pending_.contains(graph.owner(gradient))) {
        gradient = elementwise(graph, ScalarOp::copy, {gradient});
      }
      sink(w, gradient);
    }
  }
  graph.set_layer("");
}

}  // namespace trainer
