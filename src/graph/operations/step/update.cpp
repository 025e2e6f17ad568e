#include "graph/operations/step/update.h"

#include "graph/operands.h"

namespace trainer {
namespace {

using kernels::StepInput;
using kernels::StepState;

constexpr kernels::Extent kOnce{1, 1};

struct LossSeed {
  static constexpr Traits kTraits{.name = "loss_seed"};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(kOnce, kernels::LossSeed{{}, io.in(0).as<StepState>(), io.in(1), io.out()});
  }
};

struct PostRequests {
  static constexpr Traits kTraits{.name = "post_requests"};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({kernels::kRequestCount, 1},
                 kernels::PostRequests{{}, io.in(0).as<StepInput>(), io.out()});
  }
};

struct SquareSums {
  static constexpr Traits kTraits{.name = "square_sums"};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.sum(io.in(0).matrix, kernels::SquareSums{{io.in(0), io.out()}});
  }
};

struct FiniteCheck {
  static constexpr Traits kTraits{.name = "finite_check", .has_effect = true};
  bool scales_loss;
  kernels::UpdateRule rule;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const auto checked = [&](std::size_t input) {
      return kernels::FiniteCheck::Checked{io.in(input), io.in(input).count()};
    };
    const kernels::FiniteCheck check{.state = io.in(0).as<StepState>(),
                                     .status = io.out().as<kernels::StepStatus>(),
                                     .totals = checked(1),
                                     .gradients = checked(2),
                                     .statistics = checked(3),
                                     .scales_loss = scales_loss};
    launcher.map(kOnce, kernels::BeginUpdate{{}, check, rule});
  }
};

struct Update {
  static constexpr Traits kTraits{.name = "update", .has_effect = true};
  kernels::UpdateRule rule;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.in(2).matrix, kernels::Update{.input = io.in(0).as<StepInput>(),
                                                  .state = io.in(1).as<StepState>(),
                                                  .weights = io.in(2),
                                                  .gradients = io.in(3),
                                                  .rate_factors = io.in(4),
                                                  .slots = {io.in(5), io.in(6), io.in(7)},
                                                  .rule = rule});
  }
};

struct ClipNorm {
  static constexpr Traits kTraits{.name = "clip_norm", .has_effect = true};
  float limit;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.in(2).flat(),
                 kernels::ClipNorm{io.in(0).as<StepState>(), io.in(1), io.in(2), limit});
  }
};

struct AverageWeights {
  static constexpr Traits kTraits{.name = "average_weights", .has_effect = true};
  Averaging averaging;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.in(1).flat(),
                 kernels::AverageWeights{io.in(0).as<StepState>(), io.in(1), io.in(2),
                                         averaging.momentum, averaging.overwrite_every});
  }
};

struct Commit {
  static constexpr Traits kTraits{.name = "commit", .has_effect = true};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.in(1).flat(), kernels::Commit{io.in(0).as<StepState>(), io.in(1), io.in(2)});
  }
};

}  // namespace

TensorId loss_seed(Graph& graph, const StepTensors& step, TensorId count) {
  return graph.add(LossSeed{}, {step.state, count}, {});
}

TensorId post_requests(Graph& graph, const StepTensors& step) {
  return graph.add(PostRequests{}, {step.input}, {{kernels::kRequestCount}});
}

TensorId square_sums(Graph& graph, TensorId x) {
  return graph.spec(x).count() == 0 ? x : graph.add(SquareSums{}, {x}, {{kBlockWidth}});
}

TensorId check_finite(Graph& graph, const StepTensors& step, const MustBeFinite& checked,
                      bool scales_loss, const kernels::UpdateRule& rule) {
  return graph.add(FiniteCheck{scales_loss, rule},
                   {step.state, checked.totals, checked.gradient_squares,
                    square_sums(graph, checked.statistics)},
                   spec_of<kernels::StepStatus>());
}

void update(Graph& graph, const StepTensors& step, const Updated& updated,
            const kernels::UpdateRule& rule) {
  TensorIds inputs{step.input, step.state, updated.weights, updated.gradients,
                   updated.rate_factors};
  for (const TensorId slot : updated.slots) inputs.push_back(slot);
  graph.add_node(Operation(Update{rule}), inputs, {});
}

void clip_norm(Graph& graph, const StepTensors& step, TensorId square_sum, TensorId gradients,
               float limit) {
  graph.add_node(Operation(ClipNorm{limit}), {step.state, square_sum, gradients}, {});
}

void average_weights(Graph& graph, const StepTensors& step, TensorId weights, TensorId averages,
                     const Averaging& averaging) {
  graph.add_node(Operation(AverageWeights{averaging}), {step.state, weights, averages}, {});
}

void commit(Graph& graph, const StepTensors& step, TensorId from, TensorId to) {
  graph.add_node(Operation(Commit{}), {step.state, from, to}, {});
}

}  // namespace trainer
