#include "graph/operations/selection.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operands.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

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

TensorId take_along_axis(Graph& graph, TensorId x, TensorId places, std::size_t axis) {
  const Shape table = graph.shape(x);
  const auto length = static_cast<float>(table[axis]);
  if (table[axis] > kMaxPlaces) {
    throw InputError("an axis of " + counted(table[axis], "element") + " is too long to index",
                     "The limit is " + with_commas(kMaxPlaces) + ".");
  }
  places = stop_gradient(graph, places);
  places = add(graph, places, binary(graph, ScalarOp::less, places, 0.0F), 1, length);
  Shape wanted = graph.shape(places);
  if (axis != 0 && table[0] != 1) wanted[0] = table[0];  // The batch stays in front.
  places = broadcast(graph, places, wanted);

  // x becomes (paired, length, carried), and the places (paired, picked).
  Axes paired, picked, carried;
  Shape result = table;
  for (std::size_t a = 0; a < table.size(); ++a) {
    const bool is_picked = a == axis || (table[a] == 1 && wanted[a] != 1);
    (is_picked ? picked : (wanted[a] == table[a] ? paired : carried)).push_back(a);
    if (is_picked) result[a] = wanted[a];
  }
  const auto count = [&](const Axes& axes) {
    std::int64_t product = 1;
    for (const std::size_t a : axes) product *= result[a];
    return product;
  };
  Axes order = paired;
  order.insert(order.end(), picked.begin(), picked.end());
  order.insert(order.end(), carried.begin(), carried.end());
  const TensorId rows = take_rows(
      graph,
      reshape(graph, transpose(graph, x, order), {count(paired), table[axis], count(carried)}),
      reshape(graph, transpose(graph, places, order), {count(paired), count(picked)}));
  Shape grouped;
  Axes back(order.size());
  for (const std::size_t a : order) {
    back[a] = grouped.size();
    grouped.push_back(result[a]);
  }
  const TensorId y = transpose(graph, reshape(graph, rows, grouped), back);
  const TensorId is_inside = elementwise(graph, ScalarOp::within, {places, 0.0F, length - 1});
  return elementwise(graph, ScalarOp::where, {is_inside, y, NAN}, graph.spec(y));
}

}  // namespace trainer
