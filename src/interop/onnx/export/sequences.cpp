// Recurrent cells, and the moving of masked steps.

#include "graph/inspection.h"
#include "graph/operations/neural/recurrent.h"
#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

/// For each of ONNX's rows of a kernel, the column of Keras's. Only the LSTM's gates differ.
Axes gate_columns(const Recurrent& cell) {
  const Axes gates = cell.cell == Cell::lstm ? Axes{0, 3, 1, 2} : plain_order(cell.gates());
  Axes columns;
  for (const std::size_t gate : gates) {
    for (std::int64_t unit = 0; unit < cell.units; ++unit) {
      columns.push_back(gate * cell.units + unit);
    }
  }
  return columns;
}

std::string stored_kernel(Translation& to, const Array& kernel, const Axes& columns) {
  const std::size_t rows = kernel.values.size() / columns.size();
  Floats values;
  values.reserve(kernel.values.size());
  for (const std::size_t column : columns) {
    for (std::size_t row = 0; row < rows; ++row) {
      values.push_back(kernel.values[row * columns.size() + column]);
    }
  }
  return to.initializer(kernel.name, {1, std::ssize(columns), static_cast<std::int64_t>(rows)},
                        std::move(values));
}

/// ONNX has a second bias, for the recurrent product. In Keras, only a GRU has that.
std::string stored_bias(Translation& to, const Array& bias, const Axes& columns) {
  if (bias.name.empty()) return "";  // The layer has none.
  Floats values =
      bias.values.size() == columns.size() ? in_order(bias.values, columns) : bias.values;
  values.resize(2 * columns.size());
  return to.initializer(bias.name, {1, 2 * std::ssize(columns)}, std::move(values));
}

std::string first_state(Translation& to, TensorId state) {
  const Node* source = to.graph().producer(state);
  if (source && fill_value_of(*source) == 0.0F) return "";
  return to.add("Unsqueeze", {to.read(state), to.integers({0})});
}

void write_recurrent(Translation& to, const Node& node) {
  const auto& cell = descriptor<Recurrent>(node);
  const Axes steps_first{1, 0, 2};
  const Axes columns = gate_columns(cell);
  const auto weight = [&](std::size_t input) {
    const SharedArray array = to.array(node.inputs[input]);
    ensure(array != nullptr, "a cell's weights are known before the model runs");
    return *array;
  };
  Names inputs{to.read(node.inputs[0], steps_first), stored_kernel(to, weight(1), columns),
               stored_kernel(to, weight(2), columns), stored_bias(to, weight(3), columns), ""};
  for (std::size_t s = 0; s < cell.states(); ++s) {
    inputs.push_back(first_state(to, node.inputs[4 + s]));
  }

  Attributes attributes{{"hidden_size", cell.units}};
  if (cell.cell == Cell::gru) attributes["linear_before_reset"] = 1;
  if (cell.cell == Cell::relu) attributes["activations"] = Names{"Relu"};
  const char* type = cell.cell == Cell::lstm ? "LSTM" : (cell.cell == Cell::gru ? "GRU" : "RNN");
  const Names results = to.add_node(type, inputs, attributes, 1 + cell.states());
  // Each has an axis for the direction.
  to.define(node.outputs[0], to.add("Squeeze", {results[0], to.integers({1})}), steps_first);
  for (std::size_t s = 1; s < results.size(); ++s) {
    to.define(node.outputs[s], to.add("Squeeze", {results[s], to.integers({0})}));
  }
}

/// Packs or unpacks: each step of the result is one of x, or zero.
void write_sum_steps(Translation& to, const Node& node) {
  const Node& pairing = *to.graph().producer(node.inputs[1]);
  const TensorId mask = pairing.inputs[0];
  std::string is_taken = to.add("Abs", {to.add("Sign", {to.read(mask)})});
  std::string sources;
  if (node.inputs[1] == pairing.outputs[0]) {
    // TopK keeps equal values in their order.
    const Names sorted = to.add_node("TopK", {is_taken, to.list({to.sizes(mask)[1]}, node)}, {}, 2);
    is_taken = sorted[0];
    sources = sorted[1];
  } else {
    const std::string kept_so_far = to.add("CumSum", {is_taken, to.integer(1)});
    if (repeats_steps(pairing)) is_taken = kept_so_far;
    sources = to.cast(to.add("Relu", {to.affine(kept_so_far, 1, -1)}), onnx::Type::int64);
  }
  const auto as_column = [&](const std::string& x) {
    return to.add("Unsqueeze", {x, to.integers({2})});
  };
  const std::string moved =
      to.add("GatherND", {to.read(node.inputs[0]), as_column(sources)}, {{"batch_dims", 1}});
  const std::string is_zero = to.add("Equal", {as_column(is_taken), to.number(0)});
  to.define(node.outputs[0], to.add("Where", {is_zero, to.number(0), moved}));
}

}  // namespace

Rules sequence_rules() {
  return {{operation_type<Recurrent>(), write_recurrent},
          {operation_type<ops::PairSteps>(), written_by_its_reader},
          {operation_type<ops::SumSteps>(), write_sum_steps}};
}

}  // namespace trainer::to_onnx
