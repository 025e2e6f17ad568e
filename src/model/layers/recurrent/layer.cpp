// LSTM, GRU and SimpleRNN. In each step, with a = x kernel + h recurrent_kernel + bias cut into one
// part for each gate, f the activation and g the recurrent activation:
//
//   SimpleRNN  h = f(a)
//   LSTM       c = g(a1) c + g(a0) f(a2),  h = g(a3) f(c)
//   GRU        h = g(a0) h + (1 - g(a0)) f(a2), where g(a1) scales h's part of a2: after the
//              product with `reset_after`, and else before it
//
//   x  (batch, steps, features); further inputs are the first h and c, (batch, units)
//   y  (batch, units), or (batch, steps, units); with `return_state`, the last h and c follow
//
// A ConvLSTM is an LSTM whose products are convolutions. Its tensors have spatial axes before the
// last.
//
// A masked step leaves the states as they are, and repeats the last output or gives zeros.

#include "model/layers/recurrent/layer.h"

#include <fmt/format.h>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"

namespace trainer {
namespace {

using Kind = RecurrentLayer::Kind;

std::size_t spatial_rank(const Arguments& arguments) {
  for (const std::size_t rank : {1, 2, 3}) {
    if (arguments.is(fmt::format("ConvLSTM{}D", rank))) return rank;
  }
  return 0;
}

Kind read_kind(const Arguments& arguments) {
  const auto is = [&](const std::string& name) {
    return arguments.is(name) || arguments.is(name + "Cell");
  };
  if (is("LSTM") || spatial_rank(arguments) > 0) return Kind::lstm;
  if (is("GRU")) return Kind::gru;
  if (!is("SimpleRNN")) arguments.refuse_name({"LSTM", "GRU", "SimpleRNN", "ConvLSTM2D"});
  return Kind::simple;
}

std::optional<RecurrentLayer::Convolution> read_convolution(Arguments& arguments) {
  const std::size_t rank = spatial_rank(arguments);
  if (rank == 0) return std::nullopt;
  arguments.choice("data_format", {"channels_last"});
  return RecurrentLayer::Convolution{
      read_sizes(arguments.require("kernel_size"), rank),
      read_sizes(arguments, "strides", Shape(rank, 1)),
      read_sizes(arguments, "dilation_rate", Shape(rank, 1)),
      static_cast<Padding>(arguments.choice("padding", {"valid", "same"}))};
}

void read_activations(Arguments& arguments, RecurrentLayer& layer) {
  const auto read = [&](const char* key, const char* usual, NamedActivation& activation) {
    const Config fallback = Config::scalar(usual);
    const Config* given = arguments.find(key);
    const Config& name = given ? *given : fallback;
    activation = NamedActivation::parse(&name);
    if (layer.kind == Kind::simple && name.text == "relu") {
      layer.cell = Cell::relu;
    } else if (name.text != usual) {
      layer.obstacle = fmt::format("{}: {}", key, name.text);
    }
  };
  read("activation", "tanh", layer.activation);
  if (layer.kind == Kind::simple) return;
  layer.cell = layer.kind == Kind::lstm ? Cell::lstm : Cell::gru;
  read("recurrent_activation", "sigmoid", layer.recurrent_activation);
}

void refuse_stateful(Arguments& arguments) {
  if (!arguments.boolean("stateful", false)) return;
  throw InputError(
      fmt::format("{}: {} is stateful, but batches are shuffled and shared among ranks, so no "
                  "state passes from one to the next.",
                  arguments.place(), arguments.name()),
      "Set stateful to false, and make each sample a window that is long enough by itself.");
}

void require_sequences(const Shape& input, const RecurrentLayer& layer) {
  const std::size_t rank = layer.convolution ? layer.convolution->size.size() : 0;
  if (input.size() == 3 + rank) return;
  throw InputError(fmt::format("needs samples of shape (steps, {}), but gets {}.",
                               rank == 0 ? "features" : fmt::format("{}D space, channels", rank),
                               to_string(without_batch(input))),
                   "Check the Input's shape. A recurrent layer before this one needs "
                   "return_sequences: true.");
}

RecurrentWeights declare_weights(Lowering& lowering, const RecurrentLayer& layer,
                                 std::int64_t features) {
  const std::int64_t width = layer.gates() * layer.units;
  const auto from = [&](std::int64_t inputs) {
    Shape shape = layer.convolution ? layer.convolution->size : Shape{};
    shape.insert(shape.end(), {inputs, width});
    return shape;
  };
  RecurrentWeights weights{layer.kernel.declare(lowering, from(features)),
                           layer.recurrent_kernel.declare(lowering, from(layer.units))};
  if (layer.use_bias) {
    // A call without a name changes nothing but the rate.
    const Layer declare = [&](Lowering& inner, const TensorIds& /*inputs*/) {
      return layer.bias.declare(inner, layer.reset_after ? Shape{2, width} : Shape{width});
    };
    weights.bias =
        lowering.run(LayerCall{.layer = declare, .rate_factor = layer.bias_rate_factor}, {})[0];
  }
  return weights;
}

TensorIds first_states(Graph& graph, const RecurrentLayer& layer, TensorId x,
                       const TensorIds& given) {
  const TensorSpec state{layer.state_shape(graph.shape(x)), graph.spec(x).type};
  if (given.empty()) return TensorIds(layer.state_count(), fill(graph, state, 0));
  if (given.size() != layer.state_count()) {
    throw InputError(fmt::format("gets {}, but has {}.", counted(given.size(), "initial state"),
                                 layer.state_count()),
                     "List the sequence in its inputs, and then all of the states or none.");
  }
  for (const TensorId tensor : given) {
    if (graph.shape(tensor) == state.shape) continue;
    throw InputError(
        fmt::format("gets an initial state of shape {}, but has {}.",
                    to_string(without_batch(graph.shape(tensor))), counted(layer.units, "unit")),
        "Give it states with one value for each unit.");
  }
  return given;
}

/// Why the libraries cannot run this call; empty if they can.
std::string reason_to_unroll(const Lowering& lowering, const RecurrentLayer& layer, bool masked) {
  if (layer.convolution) return "it is convolutional";
  if (!layer.obstacle.empty()) return "of " + layer.obstacle;
  if (layer.recurrent_dropout > 0 && lowering.training()) return "of recurrent_dropout";
  // The libraries would run on past a short sequence's end, where an unbounded state can overflow.
  return masked && layer.cell == Cell::relu ? "it has both a mask and activation: relu" : "";
}

void require_few_steps(const std::string& reason, std::int64_t steps) {
  if (steps > kMaxUnrolledSteps) {
    throw InputError(
        fmt::format("must be unrolled because {}, and has {}. The limit is {}.", reason,
                    counted(steps, "step"), counted(kMaxUnrolledSteps, "step")),
        "Change that, or cut the sequences shorter.");
  }
}

}  // namespace

RecurrentLayer::RecurrentLayer(Arguments& arguments)
    : kind(read_kind(arguments)),
      convolution(read_convolution(arguments)),
      units(arguments.require(convolution ? "filters" : "units").integer(1)),
      kernel(arguments, "kernel", Initializer::glorot_uniform()),
      recurrent_kernel(arguments, "recurrent", Initializer::orthogonal()),
      bias(arguments, "bias", Initializer::constant(0)),
      dropout(static_cast<float>(arguments.fraction("dropout", 0))),
      recurrent_dropout(static_cast<float>(arguments.fraction("recurrent_dropout", 0))),
      use_bias(arguments.boolean("use_bias", true)),
      return_sequences(arguments.boolean("return_sequences", false)),
      return_state(arguments.boolean("return_state", false)),
      go_backwards(arguments.boolean("go_backwards", false)),
      zero_output_for_mask(arguments.boolean("zero_output_for_mask", false)),
      reset_after(kind == Kind::gru && arguments.boolean("reset_after", true)) {
  recurrent_kernel.name = "recurrent_kernel";
  bias.initializer.forget_bias = kind == Kind::lstm && arguments.boolean("unit_forget_bias", true);
  if (arguments.boolean("unroll", false)) obstacle = "unroll: true";
  if (kind == Kind::gru && !reset_after) obstacle = "reset_after: false";
  bias_rate_factor = static_cast<float>(arguments.non_negative("bias_rate_factor", 1));
  read_activations(arguments, *this);
  refuse_stateful(arguments);
}

std::int64_t RecurrentLayer::gates() const { return Recurrent{.cell = cell}.gates(); }

Window RecurrentLayer::window_over(const Shape& x) const {
  if (!convolution) return {};
  return slide(without_batch(x), convolution->size, convolution->strides, convolution->dilation,
               convolution->padding);
}

Shape RecurrentLayer::state_shape(const Shape& x) const {
  return output_shape(window_over(x), x[0], units);
}

RecurrenceResults RecurrentLayer::lower(Lowering& lowering, TensorId x,
                                        const TensorIds& states) const {
  Graph& graph = lowering.graph();
  const Shape& shape = graph.shape(x);
  require_sequences(shape, *this);
  Recurrence recurrence{.x = lowering.in_compute_type(x),
                        .mask = lowering.mask_of(x),
                        .weights = declare_weights(lowering, *this, shape.back())};
  const DataType type = graph.spec(recurrence.x).type;
  recurrence.states = first_states(graph, *this, recurrence.x, states);
  if (go_backwards) {
    recurrence.x = reverse(graph, recurrence.x, 1);
    if (recurrence.mask) recurrence.mask = reverse(graph, recurrence.mask, 1);
  }
  // With recurrent dropout, Keras draws for each gate apart, and for x too.
  if (lowering.training() && dropout > 0 && recurrent_dropout == 0 && !convolution) {
    recurrence.x = multiply(graph, recurrence.x, dropout_factors(lowering, shape, dropout));
  }

  const std::string reason = reason_to_unroll(lowering, *this, static_cast<bool>(recurrence.mask));
  if (!reason.empty()) {
    require_few_steps(reason, shape[1]);
    if (!convolution) {
      lowering.note(fmt::format(
          "is unrolled because {}, which is slower than cuDNN's and oneDNN's cells.", reason));
    }
  } else if (type == DataType::bf16) {
    lowering.note("stores fp32, because recurrent cells have no bf16 form.");
  }
  RecurrenceResults results =
      (reason.empty() ? run_in_library : run_unrolled)(lowering, *this, recurrence);
  results.output = cast(graph, results.output, type);
  if (!return_state) results.states.clear();
  for (TensorId& state : results.states) state = cast(graph, state, type);
  return results;
}

TensorId dropout_factors(Lowering& lowering, Shape shape, float rate) {
  shape[1] = 1;
  return lowering.dropout(fill(lowering.graph(), {shape}, 1), rate);
}

static Layer recurrent_layer(Arguments& arguments) {
  return [layer = RecurrentLayer(arguments)](Lowering& lowering, const TensorIds& inputs) {
    auto [output, outputs] = layer.lower(lowering, inputs[0], {inputs.begin() + 1, inputs.end()});
    if (layer.return_sequences) lowering.set_mask(output, lowering.mask_of(inputs[0]));
    outputs.insert(outputs.begin(), output);
    return outputs;
  };
}

const LayerRegistration kRecurrentLayer({"GRU", "LSTM", "SimpleRNN", "ConvLSTM1D", "ConvLSTM2D",
                                         "ConvLSTM3D"},
                                        recurrent_layer,
                                        {.is_recurrent = true, .needs_batch = true}, Arity::any);

}  // namespace trainer
