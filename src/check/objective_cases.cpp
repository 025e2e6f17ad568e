// The cases for counting into bins, and for formulas that use most of the general operations.

#include "check/case_inputs.h"
#include "formula/lower_formula.h"
#include "graph/operations/bincount.h"

namespace trainer {
namespace {

Case formula_case(const char* name, const char* text, const Shape& shape) {
  return {
      name,
      {fractions(Role::activation, shape), labels(shape, 2)},
      [=](Graph& graph, const TensorIds& in, DataType) {
        const BatchAxis batch{{shape[0], shape[0]}, true};
        const Bindings variables{{"p", Value::samples(graph, in[0], batch)},
                                 {"t", Value::samples(graph, in[1], batch)}};
        return TensorIds{lower_formula(Formula::parse(text, {"p", "t"}), variables, graph).id()};
      }};
}

}  // namespace

void add_objective_cases(std::vector<Case>& cases) {
  // Several stretches, of which the last is short, and values beyond the last bin.
  cases.push_back(
      {"bincount",
       {labels({211, 3}, 9), fractions(Role::fixed, {211})},
       [](Graph& graph, const TensorIds& in, DataType) {
         return TensorIds{bincount(graph, in[0], {}, 7), bincount(graph, in[0], in[1], 9)};
       }});
  cases.push_back(formula_case("formula_of_the_batch",
                               "1 - 2 * sum(t * p, axis=[0, 1]) / sum(t + p, axis=[0, 1])",
                               {2, 3, 2}));
  cases.push_back(formula_case("formula_of_each_sample",
                               "where(t, -log(p), p ** 1.5)[:, ::-2] * softmax(p, axis=1)[:, 1:3]",
                               {2, 3, 2}));
}

}  // namespace trainer
