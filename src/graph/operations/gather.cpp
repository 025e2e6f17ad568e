#include "graph/operations/gather.h"

#include "graph/backward.h"
#include "graph/operands.h"

namespace trainer {
namespace {

kernels::RowIndices indices_in(const GatheredTable& table, const Operand& indices) {
  return {indices, table.rows, table.is_by_sample,
          kernels::Divisor(table.is_by_sample ? indices.matrix.columns : 1)};
}

}  // namespace

namespace ops {

/// (dy, indices) -> (the table's gradient, scratch for sorting, scratch for sums)
struct ScatterRows {
  static constexpr Traits kTraits{.name = "scatter_rows"};
  GatheredTable table;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.scatter({.indices = indices_in(table, io.in(1)),
                      .dy = io.in(0),
                      .table = io.out(),
                      .count = io.in(1).count(),
                      .table_extent = {io.out().count() / table.width, table.width},
                      .entries = io.out(1).as<std::uint64_t>(),
                      .chunk_sums = io.out(2)});
  }
};

struct GatherRows : GatheredTable {
  static constexpr Traits kTraits{.name = "gather_rows"};
};

}  // namespace ops

void GatheredTable::launch(const Operands& io, kernels::Launcher& launcher) const {
  launcher.map({io.in(1).count(), width},
               kernels::GatherRows{indices_in(*this, io.in(1)), io.in(0), io.out(), width});
}

void GatheredTable::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  const std::int64_t count = graph.spec(backward.input(1)).count();
  const std::vector<TensorSpec> outputs{graph.spec(backward.input(0)),
                                        {{2, count}, DataType::f64},
                                        {{count / kernels::ScatterRows::chunk_rows(count), width}}};
  backward.give(0, graph.add_node(Operation(ops::ScatterRows{*this}),
                                  {backward.gradient(), backward.input(1)}, outputs)[0]);
}

TensorId gather_rows(Graph& graph, TensorId table, TensorId indices, DataType type) {
  const TensorSpec& rows = graph.spec(table);
  Shape shape = graph.shape(indices);
  shape.push_back(rows.channels());
  const GatheredTable gathered{static_cast<int>(rows.count() / rows.channels()),
                               static_cast<int>(rows.channels()), false};
  return graph.add(ops::GatherRows{gathered}, {table, indices}, {shape, type});
}

}  // namespace trainer
