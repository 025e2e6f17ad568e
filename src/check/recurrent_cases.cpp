// The cases for the libraries' recurrent cells, and for the packing of masked sequences.

#include <algorithm>

#include "check/case_inputs.h"
#include "graph/operations/neural/recurrent.h"
#include "graph/operations/neural/sequence.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

struct CellCase {
  const char* name;
  Cell cell;
  std::int64_t batch, steps, features, units;
};

std::vector<CaseInput> inputs_for(const CellCase& c) {
  const Recurrent problem{.cell = c.cell};
  const std::int64_t width = problem.gates() * c.units;
  const auto weight = [&](const Shape& shape, float scale) {
    return spread(CaseInput::Role::weight, shape, scale);
  };
  std::vector<CaseInput> inputs{
      activations({c.batch, c.steps, c.features}), weight({c.features, width}, 0.25F),
      weight({c.units, width}, 0.125F),
      weight(c.cell == Cell::gru ? Shape{2, width} : Shape{width}, 0.25F)};
  for (std::size_t s = 0; s < problem.states(); ++s) {
    inputs.push_back(
        spread(CaseInput::Role::activation, {c.batch, c.units}, s == 0 ? 0.5F : -0.25F));
  }
  return inputs;
}

/// All results side by side, so that each has a gradient.
TensorId run(Graph& graph, const CellCase& c, bool training, const TensorIds& in) {
  auto [y, parts] = recur(graph, {.cell = c.cell, .training = training}, in[0],
                          {in[1], in[2], in[3]}, {in.begin() + 4, in.end()});
  parts.push_back(reshape(graph, y, {c.batch, c.steps * c.units}));
  return concatenate(graph, parts, 1);
}

void add_cells(std::vector<Case>& cases) {
  for (const CellCase& c : std::vector<CellCase>{{"tanh", Cell::tanh, 2, 4, 3, 5},
                                                 {"relu", Cell::relu, 2, 3, 2, 3},
                                                 {"lstm", Cell::lstm, 3, 5, 2, 7},
                                                 {"lstm_one_step", Cell::lstm, 1, 1, 5, 1},
                                                 {"lstm_wide", Cell::lstm, 2, 3, 16, 16},
                                                 {"gru", Cell::gru, 3, 4, 6, 5},
                                                 {"gru_wide", Cell::gru, 2, 3, 1, 19}}) {
    cases.push_back({std::string("recurrent_") + c.name, inputs_for(c),
                     [=](Graph& graph, const TensorIds& in, DataType) {
                       return TensorIds{run(graph, c, true, in), run(graph, c, false, in)};
                     }});
  }
}

/// Of 4 x 5 steps: holes, a late start, none kept, and all kept.
CaseInput step_mask() {
  return {CaseInput::Role::fixed, {{4, 5}}, [](int variant) {
            std::vector<float> mask{1, 0, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1};
            std::rotate(mask.begin(), mask.begin() + variant, mask.end());
            return mask;
          }};
}

}  // namespace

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
