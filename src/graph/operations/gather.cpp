#include "graph/operations/gather.h"

#include "graph/backward.h"
#include "graph/operands.h"

namespace trainer {
namespace {

/// (dy, indices) -> the table's gradient
struct ScatterRows {
  static constexpr Traits kTraits{.name = "scatter_rows"};

  void launch(const Operands& io, kernels::Launcher& device) const {
    const kernels::Extent table = io.out().matrix;
    device.map(io.out().flat(), kernels::Fill{io.out(), 0});
    device.map({kernels::ScatterRows::kShares, table.columns},
               kernels::ScatterRows{
                   {io.in(1), table.rows}, io.in(0), io.out(), io.in(1).count(), table.columns});
  }
};

struct GatherRows {
  static constexpr Traits kTraits{.name = "gather_rows"};

  void launch(const Operands& io, kernels::Launcher& device) const {
    const kernels::Extent table = io.in(0).matrix;
    device.map(io.out().matrix,
               kernels::GatherRows{{io.in(1), table.rows}, io.in(0), io.out(), table.columns});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(0, graph.add(ScatterRows{}, {backward.gradient(), backward.input(1)},
                               graph.spec(backward.input(0))));
  }
};

}  // namespace

TensorId gather_rows(Graph& graph, TensorId table, TensorId indices, DataType type) {
  Shape shape = graph.shape(indices);
  shape.push_back(graph.spec(table).channels());
  return graph.add(GatherRows{}, {table, indices}, {shape, type});
}

}  // namespace trainer
