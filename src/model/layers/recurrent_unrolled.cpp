// A step's tensors keep their axis of steps, with size 1.

#include <optional>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/recurrent.h"

namespace trainer {
namespace {

using Kind = RecurrentLayer::Kind;

/// v kernel + bias for some adjacent gates, each of which may have its own dropout of v.
class GateProduct {
 public:
  GateProduct(Lowering& lowering, std::int64_t batch, TensorId kernel, TensorId bias,
              std::int64_t gates, float dropout_rate)
      : graph_(lowering.graph()), kernels_{kernel}, bias_(bias) {
    if (dropout_rate == 0) return;
    kernels_ = split(graph_, kernel, 1, gates);
    for (std::int64_t gate = 0; gate < gates; ++gate) {
      factors_.push_back(dropout_factors(lowering, batch, graph_.shape(kernel)[0], dropout_rate));
    }
  }

  TensorId operator()(TensorId v) const {
    TensorIds parts;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      const TensorId dropped = factors_.empty() ? v : multiply(graph_, v, factors_[i]);
      parts.push_back(matmul(graph_, dropped, kernels_[i]));
    }
    const TensorId whole = parts.size() == 1 ? parts[0] : concatenate(graph_, parts, 2);
    return bias_ ? activate(graph_, whole, ScalarOp::copy, bias_) : whole;
  }

 private:
  Graph& graph_;
  TensorIds kernels_;
  TensorIds factors_;
  TensorId bias_;
};

class UnrolledCell {
 public:
  UnrolledCell(Lowering& lowering, const RecurrentLayer& layer, const Recurrence& recurrence)
      : graph_(lowering.graph()), layer_(layer) {
    const auto [kernel, recurrent_kernel, bias] = recurrence.weights;
    const std::int64_t batch = graph_.shape(recurrence.x)[0];
    const float h_rate = lowering.training() ? layer.recurrent_dropout : 0;
    const auto bias_row = [&, all = bias](std::int64_t row) {
      if (!all || !layer.reset_after) return row == 0 ? all : TensorId{};
      return reshape(graph_, slice(graph_, all, 0, row, 1), {graph_.spec(all).channels()});
    };

    const GateProduct of_x(lowering, batch, kernel, bias_row(0), layer.gates(),
                           h_rate > 0 ? layer.dropout : 0);
    from_x_ = split(graph_, of_x(cast(graph_, recurrence.x, DataType::f32)), 1,
                    graph_.shape(recurrence.x)[1]);

    const bool candidate_is_apart = layer.kind == Kind::gru && !layer.reset_after;
    const std::int64_t joint = candidate_is_apart ? 2 : layer.gates();
    of_h_.emplace(lowering, batch, slice(graph_, recurrent_kernel, 1, 0, joint * layer.units),
                  bias_row(1), joint, h_rate);
    if (!candidate_is_apart) return;
    of_reset_h_.emplace(lowering, batch,
                        slice(graph_, recurrent_kernel, 1, joint * layer.units, layer.units),
                        TensorId{}, 1, h_rate);
  }

  TensorIds next_states(std::size_t step, const TensorIds& states) const {
    const TensorId from_h = (*of_h_)(states[0]);
    if (layer_.kind == Kind::gru) return {gru(from_x_[step], from_h, states[0])};
    const TensorId sums = add(graph_, from_x_[step], from_h);
    return layer_.kind == Kind::lstm ? lstm(sums, states[1]) : TensorIds{activated(sums)};
  }

 private:
  TensorId activated(TensorId v) const { return layer_.activation.apply(graph_, v); }
  TensorId gate(TensorId v) const { return layer_.recurrent_activation.apply(graph_, v); }

  TensorIds lstm(TensorId sums, TensorId c) const {
    const TensorIds a = split(graph_, sums, 2, 4);
    const TensorId remembered = multiply(graph_, gate(a[1]), c);
    const TensorId input = gate(a[0]);
    const TensorId next_c = add(graph_, remembered, multiply(graph_, input, activated(a[2])));
    const TensorId output = gate(a[3]);
    return {multiply(graph_, output, activated(next_c)), next_c};
  }

  TensorId gru(TensorId from_x, TensorId from_h, TensorId h) const {
    const TensorIds a = split(graph_, from_x, 2, 3);
    const TensorIds b = split(graph_, from_h, 2, of_reset_h_ ? 2 : 3);
    const TensorId update = gate(add(graph_, a[0], b[0]));
    const TensorId reset = gate(add(graph_, a[1], b[1]));
    const TensorId recurrent_part =
        of_reset_h_ ? (*of_reset_h_)(multiply(graph_, reset, h)) : multiply(graph_, reset, b[2]);
    const TensorId candidate = activated(add(graph_, a[2], recurrent_part));
    return add(graph_, candidate, multiply(graph_, update, add(graph_, h, candidate, 1, -1)));
  }

  Graph& graph_;
  const RecurrentLayer& layer_;
  TensorIds from_x_;
  std::optional<GateProduct> of_h_, of_reset_h_;
};

/// Chooses, for each sample, between a step's result and what was there before.
class StepMasks {
 public:
  StepMasks(Graph& graph, TensorId mask) : graph_(graph) {
    if (!mask) return;
    const Shape& shape = graph.shape(mask);
    const TensorId column = reshape(graph, mask, {shape[0], shape[1], 1});
    kept_ = split(graph, column, 1, shape[1]);
    skipped_ = split(graph, affine(graph, column, -1, 1), 1, shape[1]);
  }

  /// A null `before` is zero.
  TensorId choose(std::size_t step, TensorId result, TensorId before) const {
    if (kept_.empty()) return result;
    const TensorId kept = binary(graph_, ScalarOp::keep, result, kept_[step]);
    return before ? add(graph_, kept, binary(graph_, ScalarOp::keep, before, skipped_[step]))
                  : kept;
  }

 private:
  Graph& graph_;
  TensorIds kept_, skipped_;
};

}  // namespace

RecurrenceResults run_unrolled(Lowering& lowering, const RecurrentLayer& layer,
                               const Recurrence& recurrence) {
  Graph& graph = lowering.graph();
  const Shape& shape = graph.shape(recurrence.x);
  const UnrolledCell cell(lowering, layer, recurrence);
  const StepMasks masks(graph, recurrence.mask);

  TensorIds states;
  for (const TensorId state : recurrence.states) {
    states.push_back(reshape(graph, cast(graph, state, DataType::f32), {shape[0], 1, layer.units}));
  }
  TensorIds outputs;
  for (std::int64_t step = 0; step < shape[1]; ++step) {
    const TensorIds next = cell.next_states(step, states);
    const bool repeats = step > 0 && !layer.zero_output_for_mask;
    outputs.push_back(masks.choose(step, next[0], repeats ? outputs.back() : TensorId{}));
    for (std::size_t s = 0; s < next.size(); ++s) {
      states[s] = masks.choose(step, next[s], states[s]);
    }
  }

  const Shape flat{shape[0], layer.units};
  for (TensorId& state : states) state = reshape(graph, state, flat);
  return {layer.return_sequences ? concatenate(graph, outputs, 1)
                                 : reshape(graph, outputs.back(), flat),
          states};
}

}  // namespace trainer
