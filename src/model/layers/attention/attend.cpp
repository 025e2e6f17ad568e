#include "model/layers/attention/attend.h"

#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/shape.h"

namespace trainer {

TensorId attend(Lowering& lowering, AttentionInputs inputs, const AttendOptions& options) {
  Graph& graph = lowering.graph();
  inputs.query = lowering.in_compute_type(inputs.query);
  AttentionOptions all{.scale = options.scale,
                       .is_causal = options.is_causal,
                       .adds_mask = lowering.mode().abilities.adds_masks};
  if (lowering.training() && options.dropout > 0) {
    const Lowering::Draws draws = lowering.next_draws();
    const std::int64_t rows = draws.samples == 0 ? 1 : graph.shape(inputs.query)[0] / draws.samples;
    all.dropout = {options.dropout, draws.stream, rows};
    all.step_input = draws.step_input;
  }
  return attention(graph, inputs, all);
}

TensorId both_masks(Graph& graph, TensorId a, TensorId b) {
  return a && b ? multiply(graph, a, b) : a ? a : b;
}

TensorId band_mask(Graph& graph, std::int64_t queries, std::int64_t keys, std::int64_t behind,
                   std::int64_t ahead) {
  const TensorId rows = reshape(graph, iota(graph, queries), {queries, 1});
  const TensorId distance = binary(graph, ScalarOp::subtract, iota(graph, keys), rows);
  return binary(graph, ScalarOp::equal, distance,
                clip(graph, distance, static_cast<float>(-behind), static_cast<float>(ahead)));
}

TensorId masked_softmax(Graph& graph, TensorId scores, TensorId mask) {
  scores = cast(graph, scores, DataType::f32);
  return softmax(graph, mask ? where(graph, mask, scores, constant(graph, -1e9F)) : scores);
}

}  // namespace trainer
