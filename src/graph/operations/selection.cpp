#include "graph/operations/selection.h"

#include <algorithm>

#include "base/text.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"

namespace trainer {

void TopK::launch(const Operands& io, kernels::Launcher& launcher) {
  const auto [lists, k] = io.out().matrix;
  kernels::MergeRuns::List from{io.in(0).as<float>(), nullptr, 1};
  int count = io.in(0).matrix.columns;
  for (std::size_t spare = 1;; spare = 4 - spare) {
    const int pair = 2 * from.run;
    const int run = std::min(pair, k);
    const int merged = count / pair * run + std::min(count % pair, run);
    const bool is_last = count <= pair;
    const kernels::MergeRuns::List to{io.out(spare).as<float>(),
                                      io.out(is_last ? 0 : spare + 1).as<float>(), run};
    launcher.map({lists * count, 1},
                 kernels::MergeRuns{{}, from, to, kernels::Divisor(count), merged});
    if (is_last) return;
    from = to;
    count = merged;
  }
}

TensorId top_k(Graph& graph, TensorId x, std::int64_t k) {
  const std::int64_t count = graph.spec(x).channels();
  ensure(k > 0 && k <= count, "top_k has enough to choose from");
  if (count > kMaxPlaces) {
    throw InputError("must choose among " + counted(count, "value") + ", but the limit is " +
                         with_commas(kMaxPlaces) + ".",
                     "Make the input smaller.");
  }
  std::vector<TensorSpec> outputs(5, {graph.shape(x)});
  outputs[0].shape.back() = k;
  return graph.add_node(Operation(TopK{}), {cast(graph, x, DataType::f32)}, outputs)[0];
}

TensorId take_rows(Graph& graph, TensorId x, TensorId places) {
  TensorSpec result = graph.spec(x);
  const AxisGroups groups = group_axes(result.shape, 1, 2);
  result.shape[1] = graph.spec(places).channels();
  return graph.add(
      TakeRows{{static_cast<int>(groups.length), static_cast<int>(groups.inner), true}},
      {x, places}, result);
}

}  // namespace trainer
