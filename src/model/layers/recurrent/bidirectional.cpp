// Bidirectional: runs a recurrent layer, and another from the last step to the first, and merges
// their outputs step by step.
//
//   inputs   x; then no states, or the forward layer's and the backward layer's
//   outputs  the merged one, or both with merge_mode none; then the states in that order

#include <fmt/format.h>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/recurrent/layer.h"

namespace trainer {
namespace {

enum class MergeMode { concat, sum, mul, ave, none };

RecurrentLayer read_direction(const Config& config, Arguments& wrapper) {
  Arguments arguments(config, "recurrent layer");
  RecurrentLayer layer(arguments);
  arguments.find("name");
  // Keras writes a frozen wrapper's flag into its layers too.
  if (!arguments.boolean("trainable", true) && wrapper.boolean("trainable", true)) {
    arguments.require("trainable").refuse("left out", "Freeze the whole Bidirectional layer.");
  }
  arguments.finish();
  // As in Keras: a repeated output would come from opposite sides in the two directions.
  layer.zero_output_for_mask = layer.return_sequences;
  return layer;
}

RecurrentLayer read_backward(Arguments& arguments, const RecurrentLayer& forward, MergeMode mode) {
  const Config* config = arguments.find("backward_layer");
  if (!config) {
    RecurrentLayer mirror = forward;
    mirror.go_backwards = !forward.go_backwards;
    return mirror;
  }
  RecurrentLayer backward = read_direction(*config, arguments);
  const auto require = [&](bool holds, const char* relation, const char* remedy) {
    if (holds) return;
    throw InputError(fmt::format("{}: layer and backward_layer {}.", config->place(), relation),
                     remedy);
  };
  require(backward.go_backwards != forward.go_backwards, "run in the same direction",
          "Give backward_layer go_backwards: true.");
  require(backward.return_sequences == forward.return_sequences &&
              backward.return_state == forward.return_state,
          "return different things", "Give them the same return_sequences and return_state.");
  require(backward.units == forward.units || mode == MergeMode::concat || mode == MergeMode::none,
          "differ in their units", "Give them the same units, or use merge_mode: concat.");
  return backward;
}

TensorIds merge(Graph& graph, MergeMode mode, TensorId a, TensorId b) {
  switch (mode) {
    case MergeMode::concat: return {concatenate(graph, {a, b}, graph.shape(a).size() - 1)};
    case MergeMode::sum: return {add(graph, a, b)};
    case MergeMode::mul: return {multiply(graph, a, b)};
    case MergeMode::ave: return {add(graph, a, b, 0.5F, 0.5F)};
    case MergeMode::none: break;
  }
  return {a, b};
}

Layer bidirectional_layer(Arguments& arguments) {
  const auto mode = static_cast<MergeMode>(
      arguments.choice("merge_mode", {"concat", "sum", "mul", "ave", "none"}));
  const RecurrentLayer forward = read_direction(arguments.require("layer"), arguments);
  const RecurrentLayer backward = read_backward(arguments, forward, mode);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const std::size_t states = forward.state_count() + backward.state_count();
    if (inputs.size() != 1 && inputs.size() != 1 + states) {
      throw InputError(
          fmt::format("gets {}, but has {}.", counted(inputs.size() - 1, "initial state"), states),
          "List the sequence in its inputs, then the forward layer's states and the backward "
          "layer's.");
    }
    const auto middle = inputs.size() == 1
                            ? inputs.end()
                            : inputs.begin() + 1 + static_cast<int>(forward.state_count());
    const RecurrenceResults onwards = lowering.in_scope("forward", [&] {
      return forward.lower(lowering, inputs[0], {inputs.begin() + 1, middle});
    });
    RecurrenceResults back = lowering.in_scope("backward", [&] {
      return backward.lower(lowering, inputs[0], {middle, inputs.end()});
    });

    if (forward.return_sequences) back.output = reverse(graph, back.output, 1);
    TensorIds outputs = merge(graph, mode, onwards.output, back.output);
    for (const TensorId output : outputs) {
      if (forward.return_sequences) lowering.set_mask(output, lowering.mask_of(inputs[0]));
    }
    outputs.insert(outputs.end(), onwards.states.begin(), onwards.states.end());
    outputs.insert(outputs.end(), back.states.begin(), back.states.end());
    return outputs;
  };
}

const LayerRegistration kBidirectionalLayer({"Bidirectional"}, bidirectional_layer,
                                            {.is_recurrent = true, .needs_batch = true},
                                            Arity::any);

}  // namespace
}  // namespace trainer
