#include "graph/operations/neural/recurrent.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

/// Each piece of the sequences starts from the last one's states.
RecurrentResults recur_in_pieces(Graph& graph, const RecurrentOptions& options, TensorId x,
                                 const RecurrentWeights& weights, TensorIds states) {
  const std::int64_t steps = graph.shape(x)[1];
  const std::int64_t most = options.abilities.most_recurrent_steps;
  TensorIds outputs;
  for (std::int64_t first = 0; first < steps; first += most) {
    const TensorId piece = slice(graph, x, 1, first, std::min(most, steps - first));
    const RecurrentResults results = recur(graph, options, piece, weights, states);
    outputs.push_back(results.y);
    states = results.states;
  }
  return {concatenate(graph, outputs, 1), states};
}

}  // namespace

std::int64_t Recurrent::gates() const {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

TensorSpec Recurrent::reserve() const {
  constexpr std::int64_t kRowPadding = 32;
  constexpr std::int64_t kPagePadding = 16 << 10;
  // A library may keep two values for each gate, and its own copies of x, the states and their
  // gradients, in ten arrays whose rows all have the widest one's length.
  const std::int64_t for_gates = (2 * gates() + 2) * units + kRowPadding;
  const std::int64_t row =
      kept > 0 ? kept : for_gates + 10 * (std::max(features, units) + kRowPadding);
  const std::int64_t count = std::min(element_count({batch, steps + 1, row}), kMaxElements);
  return {{batch == 0 ? 0 : count + kPagePadding}, type};
}

void Recurrent::differentiate(Backward& backward) const {
  ensure(pass == Pass::training, "only a recurrence that kept its reserve has a gradient");
  Graph& graph = backward.graph();
  TensorIds inputs;
  std::vector<TensorSpec> results;
  for (std::size_t i = 0; i < backward.input_count(); ++i) {
    results.push_back(graph.spec(inputs.emplace_back(backward.input(i))));
  }
  for (std::size_t i = 0; i < states() + 2; ++i) inputs.push_back(backward.output(i));
  for (std::size_t i = 0; i < states() + 1; ++i) {
    const TensorId given = backward.gradient(i);
    inputs.push_back(given ? given : fill(graph, graph.spec(backward.output(i)), 0));
  }
  Recurrent operation = *this;
  operation.pass = Pass::backward;
  const TensorIds gradients = graph.add_node(Operation(operation), inputs, results);
  for (std::size_t i = 0; i < gradients.size(); ++i) backward.give(i, gradients[i]);
}

RecurrentResults recur(Graph& graph, const RecurrentOptions& options, TensorId x,
                       const RecurrentWeights& weights, const TensorIds& states) {
  const Shape& shape = graph.shape(x);
  if (shape[1] > options.abilities.most_recurrent_steps) {
    return recur_in_pieces(graph, options, x, weights, states);
  }
  Recurrent p{.cell = options.cell,
              .pass = options.training ? Recurrent::Pass::training : Recurrent::Pass::inference,
              .type = graph.spec(x).type == DataType::f16 ? DataType::f16 : DataType::f32,
              .batch = shape[0],
              .steps = shape[1],
              .features = shape[2],
              .units = graph.shape(weights.recurrent_kernel)[0]};
  if (options.abilities.recurrent_reserve) p.kept = options.abilities.recurrent_reserve(p);
  const std::int64_t width = p.gates() * p.units;
  const TensorSpec bias{{p.cell == Cell::gru ? 2 * width : width}};
  ensure(graph.shape(weights.kernel) == Shape{p.features, width} && states.size() == p.states() &&
             (!weights.bias || graph.spec(weights.bias).count() == bias.count()),
         "a recurrence's weights and states match its cell");

  TensorIds inputs{cast(graph, x, p.type), weights.kernel, weights.recurrent_kernel,
                   weights.bias ? weights.bias : fill(graph, bias, 0)};
  std::vector<TensorSpec> results{{{p.batch, p.steps, p.units}, p.type}};
  for (const TensorId state : states) {
    results.push_back(graph.spec(inputs.emplace_back(cast(graph, state, p.type))));
  }
  if (options.training) results.push_back(p.reserve());
  TensorIds outputs = graph.add_node(Operation(p), inputs, results);
  if (options.training) outputs.pop_back();
  return {outputs[0], {outputs.begin() + 1, outputs.end()}};
}

RecurrentOperands::RecurrentOperands(const Recurrent& problem, const Operands& io) {
  std::size_t read = 0;
  std::size_t written = 0;
  const auto input = [&] { return io.in(read++).values.data; };
  const auto output = [&] { return io.out(written++).values.data; };
  const auto take_arguments = [&](Arrays& to, const auto& next) {
    for (void** array : {&to.x, &to.kernel, &to.recurrent_kernel, &to.bias, &to.first_h}) {
      *array = next();
    }
    if (problem.cell == Cell::lstm) to.first_c = next();
  };
  const auto take_results = [&](Arrays& to, const auto& next) {
    to.y = next();
    to.last_h = next();
    if (problem.cell == Cell::lstm) to.last_c = next();
  };

  take_arguments(values, input);
  if (problem.pass == Recurrent::Pass::backward) {
    take_results(values, input);
    reserve = input();
    take_results(gradients, input);
    take_arguments(gradients, output);
  } else {
    take_results(values, output);
    if (problem.pass == Recurrent::Pass::training) reserve = output();
  }
}

}  // namespace trainer
