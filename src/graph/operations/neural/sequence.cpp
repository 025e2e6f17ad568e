#include "graph/operations/neural/sequence.h"

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace ops {

/// mask -> (the ranges of the packed steps, those of the original ones)
struct PairSteps {
  static constexpr Traits kTraits{.name = "pair_steps", .gradient_outputs = 0};
  bool repeats;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const Operand mask = io.in(0);
    launcher.map(
        mask.rows(),
        kernels::PairSteps{{}, mask, {io.out(0)}, {io.out(1)}, mask.matrix.columns, repeats});
  }
};

/// (x, ranges, their transpose) -> y
struct SumSteps {
  static constexpr Traits kTraits{.name = "sum_steps"};
  int steps;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const kernels::Extent extent = io.out().matrix;
    launcher.map(extent, kernels::SumSteps{io.in(0), io.out(), {io.in(1)}, steps, extent.columns});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId dy = backward.gradient();
    backward.give(0, graph.add(*this, {dy, backward.input(2), backward.input(1)}, graph.spec(dy)));
  }
};

}  // namespace ops

namespace {

TensorIds pair_steps(Graph& graph, TensorId mask, bool repeats) {
  const TensorSpec ranges{{graph.shape(mask)[0], graph.shape(mask)[1], 2}};
  return graph.add_node(Operation(ops::PairSteps{repeats}), {mask}, {ranges, ranges});
}

TensorId sum_steps(Graph& graph, TensorId x, TensorId ranges, TensorId transposed) {
  return graph.add(ops::SumSteps{static_cast<int>(graph.shape(x)[1])}, {x, ranges, transposed},
                   graph.spec(x));
}

}  // namespace

TensorId pack_steps(Graph& graph, TensorId x, TensorId mask) {
  const TensorIds ranges = pair_steps(graph, mask, false);
  return sum_steps(graph, x, ranges[0], ranges[1]);
}

TensorId unpack_steps(Graph& graph, TensorId packed, TensorId mask, bool repeats) {
  const TensorIds ranges = pair_steps(graph, mask, repeats);
  return sum_steps(graph, packed, ranges[1], ranges[0]);
}

TensorId last_step(Graph& graph, TensorId x) {
  const Shape& shape = graph.shape(x);
  return reshape(graph, slice(graph, x, 1, shape[1] - 1, 1), {shape[0], shape[2]});
}

bool repeats_steps(const Node& node) { return descriptor<ops::PairSteps>(node).repeats; }

}  // namespace trainer
