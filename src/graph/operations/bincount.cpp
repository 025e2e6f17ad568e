#include "graph/operations/bincount.h"

#include <algorithm>

#include "graph/operands.h"

namespace trainer {
namespace {

/// (values, optional weights) -> (counts, those of each stretch)
struct Bincount {
  static constexpr Traits kTraits{.name = "bincount", .gradient_outputs = 0};
  int stretch;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const Operand partial = io.out(1);
    launcher.map(partial.rows(),
                 kernels::CountStretches{
                     .values = io.in(0),
                     .weights = io.in(1),
                     .counts = partial.as<float>(),
                     .size = io.in(0).count(),
                     .stretch = stretch,
                     .bins = partial.matrix.columns,
                     .values_per_weight = io.in(0).count() / std::max(io.in(1).count(), 1)});
    launcher.sum(partial.matrix, kernels::ColumnSums{partial, io.out(0)});
  }
};

}  // namespace

TensorId bincount(Graph& graph, TensorId values, TensorId weights, std::int64_t bins) {
  // Long enough that the stretches' counts take less memory than the values.
  const std::int64_t stretch = std::max<std::int64_t>(256, 2 * bins);
  const std::int64_t stretches = (graph.spec(values).count() + stretch - 1) / stretch;
  return graph.add_node(Operation(Bincount{static_cast<int>(stretch)}), {values, weights},
                        {TensorSpec{{bins}}, TensorSpec{{stretches, bins}}})[0];
}

}  // namespace trainer
