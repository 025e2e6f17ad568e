// The libraries know no masks. So the kept steps move to the front of each sequence, the cell runs
// over all of it, and what it computes past the last kept step is left unused.

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/sequence.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/recurrent/layer.h"

namespace trainer {
namespace {

/// The libraries give an LSTM's c only at the very end. To carry it there unchanged, the unused
/// steps get a feature of their own, whose weights shut the input gate and open the forget gate.
void hold_c_after_kept_steps(Graph& graph, Recurrence& packed, std::int64_t units) {
  constexpr float kSaturating = 10'000;
  const Shape& shape = graph.shape(packed.mask);
  const TensorId is_kept =
      pack_steps(graph, reshape(graph, packed.mask, {shape[0], shape[1], 1}), packed.mask);
  packed.x = concatenate(graph, {packed.x, affine(graph, is_kept, -1, 1)}, 2);

  TensorIds gates;
  for (const float weight : {-kSaturating, kSaturating, 0.0F, 0.0F}) {
    gates.push_back(fill(graph, {{1, units}}, weight));
  }
  TensorId& kernel = packed.weights.kernel;
  kernel = concatenate(graph, {kernel, concatenate(graph, gates, 1)}, 0);
}

RecurrentResults run_cell(const Lowering& lowering, Cell cell, const Recurrence& recurrence) {
  const Mode& mode = lowering.mode();
  return recur(lowering.graph(), {cell, mode.training, mode.abilities}, recurrence.x,
               recurrence.weights, recurrence.states);
}

}  // namespace

RecurrenceResults run_in_library(Lowering& lowering, const RecurrentLayer& layer,
                                 const Recurrence& recurrence) {
  Graph& graph = lowering.graph();
  const TensorId mask = recurrence.mask;
  if (!mask) {
    const auto [y, states] = run_cell(lowering, layer.cell, recurrence);
    return {layer.return_sequences ? y : states[0], states};
  }

  Recurrence packed = recurrence;
  packed.x = pack_steps(graph, recurrence.x, mask);
  if (layer.cell == Cell::lstm && layer.return_state) {
    hold_c_after_kept_steps(graph, packed, layer.units);
  }
  auto [y, states] = run_cell(lowering, layer.cell, packed);

  const TensorId repeated = unpack_steps(graph, y, mask, true);
  const TensorId keeps_any = reduce(graph, Reduction::maximum, mask, {1});
  states[0] = where(graph, keeps_any, last_step(graph, repeated), recurrence.states[0]);
  const TensorId outputs =
      layer.zero_output_for_mask ? unpack_steps(graph, y, mask, false) : repeated;
  return {layer.return_sequences ? outputs : last_step(graph, outputs), states};
}

}  // namespace trainer
