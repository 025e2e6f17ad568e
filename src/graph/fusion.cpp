#include "graph/fusion.h"

#include <algorithm>

#include "graph/operations/activation.h"
#include "graph/operations/convolution.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

bool is_weight_gradient(const Node& node) {
  const auto* convolution = node.operation.as<Convolution>();
  return convolution && convolution->pass == Convolution::Pass::weight_gradient;
}

/// A node only ever merges into an earlier one, so nothing moves behind a bucket that needs it.
class Fusion {
 public:
  Fusion(const Graph& graph, const FusionTarget& target)
      : graph_(graph),
        target_(target),
        readers_(graph.tensor_count()),
        made_by_(graph.tensor_count(), kSource) {
    for (const Node& node : graph.nodes()) {
      for (const TensorId input : node.inputs) ++readers_[input.index];
    }
    for (const Node& node : graph.nodes()) {
      if (join_epilogue(node) || join_bias_gradient(node)) continue;
      for (const TensorId output : node.outputs) made_by_[output.index] = std::ssize(nodes_);
      nodes_.push_back(node);
    }
  }

  Graph result() && {
    Graph fused = graph_.without_nodes();
    for (Node& node : nodes_) fused.append(std::move(node));
    return fused;
  }

 private:
  static constexpr std::int64_t kSource = -1;

  bool join_epilogue(const Node& node) {
    if (const auto* sum = node.operation.as<Add>()) {
      const bool second_is_later = made_by_[node.inputs[1].index] > made_by_[node.inputs[0].index];
      return sum->weight_a == 1 && sum->weight_b == 1 &&
             extend(node, node.inputs[second_is_later ? 1 : 0],
                    {.addend = node.inputs[second_is_later ? 0 : 1]});
    }
    if (const auto* activate = node.operation.as<Activate>()) {
      const bool is_relu = activate->kind == Activation::relu;
      const TensorId bias = node.inputs.size() > 1 ? node.inputs[1] : TensorId{};
      return (is_relu || activate->kind == Activation::linear) &&
             extend(node, node.inputs[0], {.bias = bias, .has_relu = is_relu});
    }
    const auto* gradient = node.operation.as<ActivationGradient>();
    return gradient && gradient->kind == Activation::relu &&
           extend(node, node.inputs[0], {.mask = node.inputs[1]});
  }

  /// Has the maker of x apply `step` too, and give `node`'s result.
  bool extend(const Node& node, TensorId x, const EpilogueInputs& step) {
    const TensorId y = node.outputs[0];
    const std::int64_t position = made_by_[x.index];
    if (position == kSource || readers_[x.index] != 1 || graph_.location(x) || graph_.location(y)) {
      return false;
    }
    Node maker = nodes_[position];
    if (!maker.operation.traits().takes_epilogue || is_weight_gradient(maker) ||
        maker.outputs[0] != x || maker.is_backward != node.is_backward) {
      return false;
    }
    const DataType type = graph_.spec(x).type;
    const auto suits = [&](TensorId input, DataType wanted) {
      return !input || (made_by_[input.index] < position && graph_.spec(input).type == wanted);
    };
    if (graph_.spec(y).type != type || !suits(step.addend, type) || !suits(step.mask, type) ||
        !suits(step.bias, DataType::f32)) {
      return false;
    }
    EpilogueInputs all = maker.epilogue_inputs();
    const bool is_in_order = !all.mask && (!all.has_relu || (!step.addend && !step.bias));
    if (!is_in_order || (all.addend && step.addend) || (all.bias && step.bias)) return false;
    maker.set_epilogue({std::max(all.addend, step.addend), std::max(all.bias, step.bias), step.mask,
                        all.has_relu || step.has_relu});
    maker.outputs[0] = y;
    if (!target_.applies_epilogue(graph_, maker)) return false;
    nodes_[position] = std::move(maker);
    made_by_[y.index] = position;
    return true;
  }

  /// Backward sums a layer's dy for its bias just before it convolves dy for its kernel.
  bool join_bias_gradient(const Node& node) {
    if (!is_weight_gradient(node) || nodes_.empty()) return false;
    const std::int64_t after_dy = made_by_[node.inputs[1].index] + 1;
    const auto sums = std::find_if(nodes_.begin() + after_dy, nodes_.end(), [&](const Node& other) {
      return other.operation.as<ChannelSums>() && other.inputs[0] == node.inputs[1];
    });
    if (sums == nodes_.end() || made_by_[node.inputs[0].index] >= sums - nodes_.begin()) {
      return false;
    }
    Node joined = node;
    joined.outputs.push_back(sums->outputs[0]);
    joined.epilogue.has_bias_gradient = true;
    if (!target_.applies_epilogue(graph_, joined)) return false;
    *sums = std::move(joined);
    made_by_[node.outputs[0].index] = sums - nodes_.begin();
    return true;
  }

  const Graph& graph_;
  const FusionTarget& target_;
  std::vector<Node> nodes_;
  std::vector<int> readers_;
  std::vector<std::int64_t> made_by_;  ///< For each tensor, a position in `nodes_`.
};

}  // namespace

Graph fuse(Graph graph, const FusionTarget& target) {
  graph.prune();
  return Fusion(graph, target).result();
}

}  // namespace trainer
