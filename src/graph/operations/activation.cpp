#include "graph/operations/activation.h"

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace ops {

struct SoftmaxGradient {
  static constexpr Traits kTraits{.name = "softmax_gradient", .in_place = true};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().matrix, kernels::SoftmaxGradient{{}, io.in(0), io.in(1), io.out()});
  }
};

struct Softmax {
  static constexpr Traits kTraits{.name = "softmax", .in_place = true};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().matrix, kernels::Softmax{{}, io.in(0), io.out()});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId y = backward.output();
    backward.give(0, graph.add(SoftmaxGradient{}, {backward.gradient(), y}, graph.spec(y)));
  }
};

}  // namespace ops

namespace {

TensorId clip_probability(Graph& graph, TensorId p) {
  constexpr float kFloor = 1e-7F;
  return elementwise(graph, ScalarOp::clip, {p, kFloor, 1 - kFloor}, {graph.shape(p)});
}

}  // namespace

TensorId activate(Graph& graph, TensorId x, ScalarOp op, TensorId bias) {
  if (bias) x = elementwise(graph, ScalarOp::add, {x, bias}, graph.spec(x));
  return op == ScalarOp::copy ? x : elementwise(graph, op, {x});
}

TensorId rectify(Graph& graph, TensorId x, float low, float high, float slope) {
  const bool is_capped = !std::isinf(high);
  if (low == 0 && slope == 0) {
    return is_capped ? elementwise(graph, ScalarOp::capped_relu, {x, high})
                     : activate(graph, x, ScalarOp::relu);
  }
  const TensorId y = elementwise(graph, ScalarOp::rectify, {x, low, slope});
  return is_capped ? elementwise(graph, ScalarOp::minimum, {high, y}) : y;
}

TensorId clipped_log(Graph& graph, TensorId p) {
  return elementwise(graph, ScalarOp::log, {clip_probability(graph, p)}, graph.spec(p));
}

TensorId clipped_logit(Graph& graph, TensorId p) {
  const TensorId clipped = clip_probability(graph, p);
  const TensorId odds =
      elementwise(graph, ScalarOp::divide, {clipped, affine(graph, clipped, -1, 1)});
  return elementwise(graph, ScalarOp::log, {odds}, graph.spec(p));
}

TensorId softmax(Graph& graph, TensorId x) { return graph.add(ops::Softmax{}, {x}, graph.spec(x)); }

TensorId softmax_logits(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  return node && node->operation.as<ops::Softmax>() ? node->inputs[0] : TensorId{};
}

TensorId sigmoid_logits(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  return applies(node, ScalarOp::sigmoid) ? node->inputs[0] : TensorId{};
}

TensorId exact_logits(Graph& graph, TensorId y, bool is_binary) {
  TensorId last = y;
  while (const Node* node = graph.producer(last)) {
    const bool keeps_values = applies(node, ScalarOp::copy) || node->operation.is<ops::Reshape>();
    if (!keeps_values || node->inputs.empty()) break;
    const TensorSpec& earlier = graph.spec(node->inputs[0]);
    if (earlier.count() != graph.spec(y).count() ||
        earlier.channels() != graph.spec(y).channels()) {
      break;
    }
    last = node->inputs[0];
  }
  const TensorId logits = is_binary ? sigmoid_logits(graph, last) : softmax_logits(graph, last);
  return logits ? cast(graph, reshape(graph, logits, graph.shape(y)), DataType::f32) : TensorId{};
}

}  // namespace trainer
