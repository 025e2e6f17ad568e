#include <algorithm>

#include "graph/fusion/passes.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/reduction.h"

namespace trainer {
namespace {

bool is_weight_gradient(const Node& node) {
  const auto* convolution = node.operation.as<Convolution>();
  return convolution && convolution->pass == Convolution::Pass::weight_gradient;
}

/// A node only ever merges into an earlier one, so nothing moves behind a bucket that needs it.
class EpilogueFusion {
 public:
  EpilogueFusion(const Graph& graph, const FusionTarget& target)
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
    if (applies(&node, ScalarOp::relu)) return extend(node, node.inputs[0], {.has_relu = true});
    if (node.inputs.size() != 2) return false;
    TensorId x = node.inputs[0], other = node.inputs[1];
    if (applies(&node, ScalarOp::relu_gradient)) {
      // Any other mask is cheap to compute, and would have to be stored for this.
      return applies(graph_.producer(other), ScalarOp::relu) && extend(node, x, {.mask = other});
    }
    if (!applies(&node, ScalarOp::add)) return false;
    if (made_by_[other.index] > made_by_[x.index]) std::swap(x, other);
    const TensorSpec& spec = graph_.spec(other);
    if (spec.shape == graph_.shape(x)) return extend(node, x, {.addend = other});
    const bool is_bias =
        spec.count() == spec.channels() && spec.count() == graph_.spec(x).channels();
    return is_bias && extend(node, x, {.bias = other});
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
    if (graph_.spec(y).type != type || graph_.shape(y) != graph_.shape(x) ||
        !suits(step.addend, type) || !suits(step.mask, type) || !suits(step.bias, DataType::f32)) {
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
      const auto* reduce = other.operation.as<Reduce>();
      const std::int64_t channels = graph_.spec(node.inputs[1]).channels();
      return reduce && other.is_backward && other.inputs[0] == node.inputs[1] &&
             reduce->kind == Reduction::sum && reduce->inner == channels &&
             graph_.spec(other.outputs[0]).count() == channels;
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

Graph with_epilogues(const Graph& graph, const FusionTarget& target) {
  return EpilogueFusion(graph, target).result();
}

}  // namespace trainer
