#include "graph/operations/activation.h"

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

struct SoftmaxGradient {
  static constexpr Traits kTraits{.name = "softmax_gradient", .in_place = true};

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().rows(),
               kernels::SoftmaxGradient{{}, io.in(0), io.in(1), io.out(), io.out().matrix.columns});
  }
};

struct Softmax {
  static constexpr Traits kTraits{.name = "softmax", .in_place = true};

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().rows(), kernels::Softmax{{}, io.in(0), io.out(), io.out().matrix.columns});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId y = backward.output();
    backward.give(0, graph.add(SoftmaxGradient{}, {backward.gradient(), y}, graph.spec(y)));
  }
};

}  // namespace

void ActivationGradient::launch(const Operands& io, kernels::Launcher& device) const {
  device.map(io.out().flat(), kernels::ActivationGradient{io.in(0), io.in(1), io.out(), kind});
}

void Activate::launch(const Operands& io, kernels::Launcher& device) const {
  device.map(io.in(1).values ? io.out().matrix : io.out().flat(),
             kernels::Activate{io.in(0), io.in(1), io.out(), kind});
}

void Activate::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  TensorId dx = backward.gradient();
  if (kind != Activation::linear) {
    const TensorId kept = slope_needs_input(kind) ? backward.input(0) : backward.output();
    dx = graph.add(ActivationGradient{kind}, {dx, kept}, graph.spec(dx));
  }
  backward.give(0, dx);
  if (backward.needs(1)) backward.give(1, channel_sums(graph, dx));
}

TensorId activate(Graph& graph, TensorId x, Activation kind, TensorId bias) {
  // These need their own input later: a loss wants a sigmoid's logits, and a slope may too.
  if (bias && (kind == Activation::sigmoid || slope_needs_input(kind))) {
    return activate(graph, activate(graph, x, Activation::linear, bias), kind);
  }
  if (kind == Activation::linear && !bias) return x;
  return graph.add(Activate{kind}, {x, bias}, graph.spec(x));
}

TensorId softmax(Graph& graph, TensorId x) { return graph.add(Softmax{}, {x}, graph.spec(x)); }

TensorId softmax_logits(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  return node && node->operation.as<Softmax>() ? node->inputs[0] : TensorId{};
}

TensorId sigmoid_logits(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  const Activate* operation = node ? node->operation.as<Activate>() : nullptr;
  return operation && operation->kind == Activation::sigmoid ? node->inputs[0] : TensorId{};
}

}  // namespace trainer
