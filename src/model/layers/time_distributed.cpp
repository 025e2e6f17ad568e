// TimeDistributed: one layer, or a nested model, for each step of (batch, steps, ...).
//
// The steps are folded into the batch. Keras 3 gives a batch norm in here the statistics of each
// step by itself, so those go step by step, unless `statistics: all_steps` asks for Keras 2's.

#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// x with `leading` in place of its first `count` axes.
TensorId with_leading(Graph& graph, TensorId x, std::size_t count, Shape leading) {
  const Shape& shape = graph.shape(x);
  leading.insert(leading.end(), shape.begin() + static_cast<std::ptrdiff_t>(count), shape.end());
  return reshape(graph, x, leading);
}

TensorId step_by_step(Lowering& lowering, const LayerCall& inner, TensorId x) {
  Graph& graph = lowering.graph();
  const std::int64_t batch = graph.shape(x)[0];
  TensorIds results;
  for (const TensorId step : split(graph, x, 1, graph.shape(x)[1])) {
    const TensorId y = lowering.run(inner, {with_leading(graph, step, 2, {batch})})[0];
    results.push_back(with_leading(graph, y, 1, {batch, 1}));
  }
  return concatenate(graph, results, 1);
}

TensorId folded(Lowering& lowering, const LayerCall& inner, TensorId x) {
  Graph& graph = lowering.graph();
  const std::int64_t batch = graph.shape(x)[0];
  const std::int64_t steps = graph.shape(x)[1];
  const TensorId rows = with_leading(graph, x, 2, {batch * steps});
  if (const TensorId mask = lowering.mask_of(x); mask && graph.shape(mask).size() > 2) {
    lowering.set_mask(rows, with_leading(graph, mask, 2, {batch * steps}));
  }
  const TensorId result = lowering.run_folded(inner, {rows}, steps)[0];
  const TensorId y = with_leading(graph, result, 1, {batch, steps});
  if (const TensorId mask = lowering.mask_of(result)) {
    lowering.set_mask(y, with_leading(graph, mask, 1, {batch, steps}));
  }
  return y;
}

}  // namespace

Layer time_distributed_layer(Arguments& arguments, const LayerCall& inner, bool holds_batch_norm) {
  const bool by_step =
      arguments.choice("statistics", {"each_step", "all_steps"}) == 0 && holds_batch_norm;
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (inputs.size() != 1) refuse_shapes(graph, inputs, "one");
    const TensorId x = inputs[0];
    require_rank(graph.shape(x), 2, "(steps, ...)");
    // These work along the last axis anyway, and a loss can then reach their logits.
    if (inner.type == "Dense" || inner.type == "Activation") return lowering.run(inner, {x})[0];
    const TensorId y = by_step && lowering.training() && lowering.trainable()
                           ? step_by_step(lowering, inner, x)
                           : folded(lowering, inner, x);
    const TensorId mask = lowering.mask_of(x);
    if (mask && graph.shape(mask).size() == 2 && graph.shape(y).size() == 3) {
      lowering.set_mask(y, mask);
    }
    return y;
  };
}

}  // namespace trainer
