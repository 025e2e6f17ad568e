#include "graph/operations/loss.h"

#include "graph/backward.h"
#include "graph/operands.h"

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

/// (seed, outputs, targets, optional weights) -> the outputs' gradient
struct LossGradient {
  static constexpr Traits kTraits{.name = "loss_gradient"};
  LossKind kind;
  std::optional<int> ignored_label;

  void launch(const Operands& io, kernels::Launcher& device) const {
    const auto rows = predictions(io.in(1), io.in(2), ignored_label);
    device.map(io.out().rows(),
               kernels::LossGradient{{}, rows, kind, io.in(3), io.in(0), io.out()});
  }
};

/// (outputs, targets, optional weights) -> (sum, count)
struct Loss {
  static constexpr Traits kTraits{.name = "loss"};
  LossKind kind;
  std::optional<int> ignored_label;

  void launch(const Operands& io, kernels::Launcher& device) const {
    const auto rows = predictions(io.in(0), io.in(1), ignored_label);
    device.sum(io.in(0).rows(), kernels::LossSum{{}, rows, kind, io.in(2), io.out(0), io.out(1)});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    TensorIds inputs{backward.gradient()};
    for (std::size_t i = 0; i < backward.input_count(); ++i) inputs.push_back(backward.input(i));
    backward.give(0, graph.add(LossGradient{kind, ignored_label}, inputs, graph.spec(inputs[1])));
  }
};

struct Accuracy {
  static constexpr Traits kTraits{.name = "accuracy", .gradient_outputs = 0};
  float threshold;
  std::optional<int> ignored_label;

  void launch(const Operands& io, kernels::Launcher& device) const {
    const auto rows = predictions(io.in(0), io.in(1), ignored_label);
    device.sum(io.in(0).rows(), kernels::AccuracySum{{}, rows, threshold, io.out(0), io.out(1)});
  }
};

struct PenaltyGradient {
  static constexpr Traits kTraits{.name = "penalty_gradient"};
  float l1, l2;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().flat(), kernels::PenaltyGradient{io.in(0), io.in(1), io.out(), l1, l2});
  }
};

/// w -> (penalty, its part from each channel)
struct Penalty {
  static constexpr Traits kTraits{.name = "penalty"};
  float l1, l2;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.sum(io.in(0).matrix, kernels::PenaltySums{io.in(0), io.out(1), l1, l2});
    device.sum({io.out(1).count(), 1}, kernels::ColumnSums{io.out(1), io.out(0)});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId w = backward.input(0);
    backward.give(0, graph.add(PenaltyGradient{l1, l2}, {w, backward.gradient()}, graph.spec(w)));
  }
};

SumAndCount add_measure(Graph& graph, Operation operation, const TensorIds& inputs) {
  const TensorSpec& outputs = graph.spec(inputs[0]);
  const std::int64_t targets = graph.spec(inputs[1]).count();
  ensure(targets == outputs.count() || targets * outputs.channels() == outputs.count(),
         "targets never broadcast");
  const TensorIds scalars = graph.add_node(std::move(operation), inputs, {{}, {}});
  return {scalars[0], scalars[1]};
}

}  // namespace

SumAndCount sum_loss(Graph& graph, LossKind kind, TensorId outputs, const Targets& targets) {
  return add_measure(graph, Operation(Loss{kind, targets.ignored_label}),
                     {outputs, targets.values, targets.weights});
}

SumAndCount sum_accuracy(Graph& graph, TensorId outputs, const Targets& targets, float threshold) {
  return add_measure(graph, Operation(Accuracy{threshold, targets.ignored_label}),
                     {outputs, targets.values});
}

TensorId penalty(Graph& graph, TensorId w, float l1, float l2) {
  const TensorSpec by_channel{{graph.spec(w).channels()}};
  return graph.add_node(Operation(Penalty{l1, l2}), {w}, {TensorSpec{}, by_channel})[0];
}

}  // namespace trainer
