// The cases for the libraries' recurrent cells, and for the packing of masked sequences.

#include <algorithm>

#include "check/case_inputs.h"
#include "graph/operations/neural/recurrent.h"
#include "graph/operations/neural/sequence.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

void add_cells(std::vector<Case>& cases) {
  const auto add_case = [&](const std::string& name, Cell cell, const Shape& x,
                            std::int64_t units) {
    const Recurrent p{.cell = cell, .batch = x[0], .steps = x[1], .features = x[2], .units = units};
    cases.push_back(recurrence_case("recurrent_" + name, p, 0.25F, 0.125F));
  };
  add_case("tanh", Cell::tanh, {2, 4, 3}, 5);
  add_case("relu", Cell::relu, {2, 3, 2}, 3);
  add_case("lstm", Cell::lstm, {3, 5, 2}, 7);
  add_case("lstm_one_step", Cell::lstm, {1, 1, 5}, 1);
  add_case("lstm_wide", Cell::lstm, {2, 3, 16}, 16);
  add_case("gru", Cell::gru, {3, 4, 6}, 5);
  add_case("gru_wide", Cell::gru, {2, 3, 1}, 19);
}

/// Of 4 x 5 steps: holes, a late start, none kept, and all kept.
CaseInput step_mask() {
  return {Role::fixed, {{4, 5}}, [](int variant) {
            std::vector<float> mask{1, 0, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1};
            std::rotate(mask.begin(), mask.begin() + variant, mask.end());
            return mask;
          }};
}

}  // namespace

Case recurrence_case(std::string name, const Recurrent& p, float scale, float recurrent_scale) {
  const std::int64_t width = p.gates() * p.units;
  std::vector<CaseInput> inputs{activations({p.batch, p.steps, p.features}),
                                spread(Role::weight, {p.features, width}, scale),
                                spread(Role::weight, {p.units, width}, recurrent_scale),
                                weights(p.cell == Cell::gru ? Shape{2, width} : Shape{width})};
  for (std::size_t s = 0; s < p.states(); ++s) {
    inputs.push_back(spread(Role::activation, {p.batch, p.units}, s == 0 ? 0.5F : -0.25F));
  }
  const auto build = [p](Graph& graph, const TensorIds& in, DataType) {
    TensorIds results;
    for (const bool training : {true, false}) {
      // The states and the outputs lie side by side, so that each has a gradient.
      auto [y, parts] = recur(graph, {p.cell, training}, in[0], {in[1], in[2], in[3]},
                              {in.begin() + 4, in.end()});
      parts.push_back(reshape(graph, y, {p.batch, p.steps * p.units}));
      results.push_back(concatenate(graph, parts, 1));
    }
    return results;
  };
  return {std::move(name), inputs, build};
}

void add_recurrent_cases(std::vector<Case>& cases) {
  add_cells(cases);
  cases.push_back({"masked_steps",
                   {activations({4, 5, 19}), step_mask()},
                   [](Graph& graph, const TensorIds& in, DataType) {
                     return TensorIds{concatenate(
                         graph,
                         {pack_steps(graph, in[0], in[1]), unpack_steps(graph, in[0], in[1], false),
                          unpack_steps(graph, in[0], in[1], true)},
                         2)};
                   }});
}

}  // namespace trainer
