// RNN: the `cell` of a recurrent layer, or StackedRNNCells, each of which reads the one below it.
// The initial states, and those that `return_state` gives, are the cells' in their order.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "model/layer_names.h"
#include "model/layers/recurrent/layer.h"

namespace trainer {
namespace {

struct StackedCell {
  std::string scope;  ///< As Keras's files name it, such as "lstm_cell_1".
  RecurrentLayer layer;
};

std::vector<StackedCell> read_cells(const Config& config) {
  Arguments stack(config, "cell");
  std::vector<Config> configs{config};
  if (stack.is("StackedRNNCells")) {
    configs = stack.require("cells").elements();
    if (configs.empty()) stack.require("cells").refuse("a list of cells");
    for (const char* key : {"name", "trainable"}) stack.find(key);
    stack.finish();
  }
  std::vector<StackedCell> cells;
  std::map<std::string, int> counts;
  for (const Config& one : configs) {
    Arguments arguments(one, "cell");
    const Names types{"LSTMCell", "GRUCell", "SimpleRNNCell"};
    const auto type =
        std::ranges::find_if(types, [&](const std::string& name) { return arguments.is(name); });
    if (type == types.end()) arguments.refuse_name(types);
    const int earlier = counts[*type]++;
    cells.push_back({snake_case(*type) + (earlier > 0 ? fmt::format("_{}", earlier) : ""),
                     RecurrentLayer(arguments)});
    for (const char* key : {"name", "trainable", "seed"}) arguments.find(key);
    arguments.finish();
    cells.back().layer.return_sequences = true;
  }
  return cells;
}

Layer stacked_cells_layer(Arguments& arguments) {
  std::vector<StackedCell> cells = read_cells(arguments.require("cell"));
  RecurrentLayer& top = cells.back().layer;
  top.return_sequences = arguments.boolean("return_sequences", false);
  top.zero_output_for_mask = arguments.boolean("zero_output_for_mask", false);
  const bool goes_backwards = arguments.boolean("go_backwards", false);
  arguments.find("unroll");
  std::size_t state_count = 0;
  for (StackedCell& cell : cells) {
    cell.layer.return_state = arguments.boolean("return_state", false);
    state_count += cell.layer.state_count();
  }

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (inputs.size() != 1 && inputs.size() != 1 + state_count) {
      throw InputError(
          fmt::format("gets {}, but has {}.", counted(inputs.size() - 1, "initial state"),
                      state_count),
          "List the sequence in its inputs, and then the states of all cells or none.");
    }
    require_rank(graph.shape(inputs[0]), 2, "(steps, features)");
    TensorId mask = lowering.mask_of(inputs[0]);
    TensorIds outputs{goes_backwards ? reverse(graph, inputs[0], 1) : inputs[0]};
    if (mask && goes_backwards) mask = reverse(graph, mask, 1);
    auto state = inputs.begin() + 1;
    for (const StackedCell& cell : cells) {
      const auto first = state;
      if (inputs.size() > 1) state += static_cast<int>(cell.layer.state_count());
      lowering.set_mask(outputs[0], mask);
      const RecurrenceResults results = lowering.in_scope(cell.scope, [&] {
        return cell.layer.lower(lowering, outputs[0], {first, state});
      });
      outputs[0] = results.output;
      outputs.insert(outputs.end(), results.states.begin(), results.states.end());
    }
    if (cells.back().layer.return_sequences) {
      lowering.set_mask(outputs[0], lowering.mask_of(inputs[0]));
    }
    return outputs;
  };
}

const LayerRegistration kStackedCellsLayer({"RNN"}, stacked_cells_layer,
                                           {.is_recurrent = true, .needs_batch = true}, Arity::any);

}  // namespace
}  // namespace trainer
