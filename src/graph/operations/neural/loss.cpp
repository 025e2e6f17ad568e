#include "graph/operations/neural/loss.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

kernels::Predictions predictions(const Operand& outputs, const Operand& targets,
                                 std::optional<int> ignored_label) {
  return {.outputs = outputs,
          .targets = targets,
          .width = outputs.matrix.columns,
          .labelled = targets.count() != outputs.count(),
          .ignores = ignored_label.has_value(),
          .ignored_label = static_cast<float>(ignored_label.value_or(0))};
}

/// A narrower row is quicker to go through again than its softmax is to keep.
constexpr std::int64_t kNarrowestKeptSoftmax = 33;

/// From a tensor of (2, rows), or an empty one.
kernels::KeptSoftmax kept_softmax(const Operand& kept) {
  if (kept.count() == 0) return {};
  return {{kept.as<float>()}, {kept.as<float>() + kept.matrix.columns}};
}

struct LossRule {
  LossKind kind;
  std::optional<int> ignored_label;
  double label_smoothing;

  /// From the first two inputs.
  kernels::Predictions rows(const Operands& io) const {
    kernels::Predictions rows = predictions(io.in(0), io.in(1), ignored_label);
    const int classes = kind == LossKind::binary_crossentropy ? 2 : rows.width;
    rows.target_scale = static_cast<float>(1 - label_smoothing);
    rows.target_floor = static_cast<float>(label_smoothing / classes);
    return rows;
  }
};

/// (outputs, targets, seed, kept softmax, optional weights) -> the outputs' gradient
struct LossGradient {
  static constexpr Traits kTraits{.name = "loss_gradient", .in_place = true};
  LossRule rule;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(
        io.out().matrix,
        kernels::LossGradient{
            {}, rule.rows(io), rule.kind, io.in(4), io.in(2), io.out(), kept_softmax(io.in(3))});
  }
};

/// (outputs, targets, optional weights) -> (sum, count, kept softmax)
struct Loss {
  static constexpr Traits kTraits{.name = "loss"};
  LossRule rule;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.sum(
        io.in(0).matrix,
        kernels::LossSum{
            {}, rule.rows(io), rule.kind, io.in(2), io.out(0), io.out(1), kept_softmax(io.out(2))});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    TensorIds inputs{backward.input(0), backward.input(1), backward.gradient(), backward.output(2)};
    if (backward.input_count() > 2) inputs.push_back(backward.input(2));
    backward.give(0, graph.add(LossGradient{rule}, inputs, graph.spec(inputs[0])));
  }
};

struct Accuracy {
  static constexpr Traits kTraits{.name = "accuracy", .gradient_outputs = 0};
  float threshold;
  std::optional<int> ignored_label;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const auto rows = predictions(io.in(0), io.in(1), ignored_label);
    launcher.sum(io.in(0).matrix, kernels::AccuracySum{{}, rows, threshold, io.out(0), io.out(1)});
  }
};

struct PenaltyGradient {
  static constexpr Traits kTraits{.name = "penalty_gradient"};
  float l1, l2;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().flat(), kernels::PenaltyGradient{io.in(0), io.in(1), io.out(), l1, l2});
  }
};

/// w -> (penalty, its part from each channel)
struct Penalty {
  static constexpr Traits kTraits{.name = "penalty"};
  float l1, l2;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.sum(io.in(0).matrix, kernels::PenaltySums{io.in(0), io.out(1), l1, l2});
    launcher.sum({io.out(1).count(), 1}, kernels::ColumnSums{io.out(1), io.out(0)});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId w = backward.input(0);
    backward.give(0, graph.add(PenaltyGradient{l1, l2}, {w, backward.gradient()}, graph.spec(w)));
  }
};

/// The kernels read 16 bits as well, which spares a pass in each direction.
TensorId before_widening(const Graph& graph, TensorId x) {
  const Node* node = graph.producer(x);
  if (!applies(node, ScalarOp::copy) || node->inputs.empty()) return x;
  const TensorSpec& narrow = graph.spec(node->inputs[0]);
  const bool widens = size_of(narrow.type) == 2 && graph.spec(x).type == DataType::f32;
  return widens && narrow.shape == graph.shape(x) ? node->inputs[0] : x;
}

SumAndCount add_measure(Graph& graph, Operation operation, TensorIds inputs,
                        const std::vector<TensorSpec>& results) {
  inputs[0] = before_widening(graph, inputs[0]);
  const TensorSpec& outputs = graph.spec(inputs[0]);
  const std::int64_t targets = graph.spec(inputs[1]).count();
  ensure(targets == outputs.count() || targets * outputs.channels() == outputs.count(),
         "targets never broadcast");
  const TensorIds scalars = graph.add_node(std::move(operation), inputs, results);
  return {scalars[0], scalars[1]};
}

}  // namespace

SumAndCount sum_loss(Graph& graph, LossKind kind, TensorId outputs, const Targets& targets) {
  const TensorSpec& spec = graph.spec(outputs);
  const bool keeps =
      kind == LossKind::categorical_crossentropy && spec.channels() >= kNarrowestKeptSoftmax;
  const TensorSpec kept{{keeps ? 2 : 0, std::max<std::int64_t>(spec.count() / spec.channels(), 1)}};
  return add_measure(graph, Operation(Loss{{kind, targets.ignored_label, targets.label_smoothing}}),
                     {outputs, targets.values, targets.weights}, {{}, {}, kept});
}

SumAndCount sum_accuracy(Graph& graph, TensorId outputs, const Targets& targets, float threshold) {
  return add_measure(graph, Operation(Accuracy{threshold, targets.ignored_label}),
                     {outputs, targets.values}, {{}, {}});
}

TensorId penalty(Graph& graph, TensorId w, float l1, float l2) {
  const TensorSpec by_channel{{graph.spec(w).channels()}};
  return graph.add_node(Operation(Penalty{l1, l2}), {w}, {TensorSpec{}, by_channel})[0];
}

}  // namespace trainer
