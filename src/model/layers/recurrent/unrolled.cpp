// A step's tensors keep their axis of steps, with size 1.

#include <optional>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/recurrent/layer.h"

namespace trainer {
namespace {

using Kind = RecurrentLayer::Kind;

std::size_t last_axis(const Graph& graph, TensorId x) { return graph.shape(x).size() - 1; }

/// (batch, steps, ...)
Shape with_steps(Shape shape, std::int64_t steps) {
  shape.insert(shape.begin() + 1, steps);
  return shape;
}

/// v kernel + bias for some adjacent gates, each of which may have its own dropout of v.
class GateProduct {
 public:
  /// What v is like. With a window, the product is a convolution.
  struct Operand {
    Shape shape;
    Window window;
    float dropout = 0;
  };

  GateProduct(Lowering& lowering, const Operand& v, TensorId kernel, TensorId bias,
              std::int64_t gates)
      : graph_(lowering.graph()), window_(v.window), kernels_{kernel}, bias_(bias) {
    if (v.dropout == 0) return;
    kernels_ = split(graph_, kernel, last_axis(graph_, kernel), gates);
    for (std::int64_t gate = 0; gate < gates; ++gate) {
      factors_.push_back(dropout_factors(lowering, v.shape, v.dropout));
    }
  }

  TensorId operator()(TensorId v) const {
    TensorIds parts;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      parts.push_back(
          product(factors_.empty() ? v : multiply(graph_, v, factors_[i]), kernels_[i]));
    }
    const TensorId whole =
        parts.size() == 1 ? parts[0] : concatenate(graph_, parts, last_axis(graph_, v));
    return bias_ ? activate(graph_, whole, ScalarOp::copy, bias_) : whole;
  }

 private:
  TensorId product(TensorId v, TensorId kernel) const {
    if (window_.empty()) return matmul(graph_, v, kernel);
    const Shape& shape = graph_.shape(v);
    const TensorId frames =
        reshape(graph_, v, input_shape(window_, shape[0] * shape[1], shape.back()));
    const Shape result = output_shape(window_, shape[0], graph_.spec(kernel).channels());
    return reshape(graph_, convolve(graph_, frames, kernel, window_), with_steps(result, shape[1]));
  }

  Graph& graph_;
  Window window_;
  TensorIds kernels_;
  TensorIds factors_;
  TensorId bias_;
};

class UnrolledCell {
 public:
  UnrolledCell(Lowering& lowering, const RecurrentLayer& layer, const Recurrence& recurrence)
      : graph_(lowering.graph()), layer_(layer) {
    const auto [kernel, recurrent_kernel, bias] = recurrence.weights;
    const Shape &x = graph_.shape(recurrence.x), state = layer.state_shape(x);
    GateProduct::Operand h{
        with_steps(state, 1), {}, lowering.training() ? layer.recurrent_dropout : 0};
    if (layer.convolution) {
      const Shape ones(layer.convolution->size.size(), 1);
      h.window = slide(state, layer.convolution->size, ones, ones, Padding::same);
    }
    const bool drops_by_gate = h.dropout > 0 || (layer.convolution && lowering.training());
    const auto bias_row = [&, all = bias](std::int64_t row) {
      if (!all || !layer.reset_after) return row == 0 ? all : TensorId{};
      return reshape(graph_, slice(graph_, all, 0, row, 1), {graph_.spec(all).channels()});
    };

    const GateProduct of_x(lowering, {x, layer.window_over(x), drops_by_gate ? layer.dropout : 0},
                           kernel, bias_row(0), layer.gates());
    from_x_ = split(graph_, of_x(cast(graph_, recurrence.x, DataType::f32)), 1, x[1]);

    const bool candidate_is_apart = layer.kind == Kind::gru && !layer.reset_after;
    const std::int64_t joint = candidate_is_apart ? 2 : layer.gates();
    of_h_.emplace(lowering, h,
                  slice(graph_, recurrent_kernel, last_axis(graph_, recurrent_kernel), 0,
                        joint * layer.units),
                  bias_row(1), joint);
    if (!candidate_is_apart) return;
    of_reset_h_.emplace(lowering, h,
                        slice(graph_, recurrent_kernel, 1, joint * layer.units, layer.units),
                        TensorId{}, 1);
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
    const TensorIds a = split(graph_, sums, last_axis(graph_, sums), 4);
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
  StepMasks(Graph& graph, TensorId mask, std::size_t rank) : graph_(graph) {
    if (!mask) return;
    Shape shape = graph.shape(mask);
    shape.resize(rank, 1);
    const TensorId column = reshape(graph, mask, shape);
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
  const StepMasks masks(graph, recurrence.mask, shape.size());
  const Shape flat = layer.state_shape(shape);

  TensorIds states;
  for (const TensorId state : recurrence.states) {
    states.push_back(reshape(graph, cast(graph, state, DataType::f32), with_steps(flat, 1)));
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

  for (TensorId& state : states) state = reshape(graph, state, flat);
  return {layer.return_sequences ? concatenate(graph, outputs, 1)
                                 : reshape(graph, outputs.back(), flat),
          states};
}

}  // namespace trainer
