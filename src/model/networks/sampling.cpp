#include "model/networks/sampling.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/networks/guests.h"

namespace trainer {
namespace {

bool holds(const Formula& formula, std::size_t term, const std::function<bool(const Term&)>& test) {
  return std::ranges::any_of(formula.part(term).terms, test);
}

bool is_of_the_batch(const Term& term) { return term.kind == Term::Kind::variable; }

bool is_a_picture(const Shape& shape) {
  return (shape.size() == 3 || shape.size() == 4) && shape.back() <= 4 &&
         squeezed(shape).size() > 1;
}

std::size_t append_draw(Formula& formula, const char* name, const Shape& shape, double second) {
  std::vector<Term>& terms = formula.terms;
  terms.push_back({.kind = Term::Kind::number, .numbers = {0}});
  terms.push_back({.kind = Term::Kind::number, .numbers = {second}});
  terms.push_back({.kind = Term::Kind::guest,
                   .name = name,
                   .operands = {terms.size() - 2, terms.size() - 1},
                   .axes = shape});
  return terms.size() - 1;
}

/// A term in the place of one that depends on the batch. `input` is null below a network's operand.
std::optional<std::size_t> drawn_instead(Formula& formula, std::size_t t, const ModelInput* input) {
  if (!holds(formula, t, is_of_the_batch)) return t;
  Term term = formula.terms[t];
  if (input && input->index_limit && squeezed(input->shape).empty()) {
    return append_draw(formula, "random.randint", input->shape,
                       static_cast<double>(*input->index_limit));
  }
  if (input && term.name == "add" && holds(formula, t, is_draw) && !is_a_picture(input->shape) &&
      std::ranges::count(input->shape, kFree) == 0) {
    return append_draw(formula, "random.normal", input->shape, 1);
  }
  if (term.name == "one_hot") {
    term.operands = {
        append_draw(formula, "random.randint", {1}, static_cast<double>(term.repeats))};
  } else if (term.name == "concatenate") {
    for (std::size_t& operand : term.operands) {
      const std::optional<std::size_t> drawn = drawn_instead(formula, operand, nullptr);
      if (!drawn) return std::nullopt;
      operand = *drawn;
    }
  } else {
    return std::nullopt;
  }
  formula.terms.push_back(std::move(term));
  return formula.terms.size() - 1;
}

std::optional<NetworkFormula> on_draws(const NetworkCall& call) {
  Formula formula = call.within.formula;
  Term term = formula.terms[call.term];
  const std::vector<ModelInput>& inputs = call.network.model.inputs();
  for (std::size_t i = 0; i < std::min(term.operands.size(), inputs.size()); ++i) {
    const std::optional<std::size_t> drawn = drawn_instead(formula, term.operands[i], &inputs[i]);
    if (!drawn) return std::nullopt;
    term.operands[i] = *drawn;
  }
  formula.terms.push_back(std::move(term));
  return NetworkFormula{call.within.subject, formula.part(formula.terms.size() - 1)};
}

}  // namespace

std::optional<NetworkFormula> sampling_formula(const Recipe& recipe, const NamedNetwork& network) {
  for (const NetworkCall& call : recipe.calls()) {
    if (&call.network != &network) continue;
    if (std::optional<NetworkFormula> formula = on_draws(call)) return formula;
  }
  const std::vector<ModelInput>& inputs = network.model.inputs();
  if (!recipe.phases.empty() || inputs.size() > 1 || inputs[0].index_limit ||
      squeezed(inputs[0].shape).size() > 1 || network.model.has_free_sizes()) {
    return std::nullopt;
  }
  const std::string text =
      fmt::format("{}(random.normal({})){}", network.name, element_count(inputs[0].shape),
                  network.model.outputs().size() > 1 ? "[0]" : "");
  return recipe.parse(Config::scalar(text), "sampling");
}

std::optional<NetworkFormula> usual_preview(const Recipe& recipe) {
  std::optional<NetworkFormula> best;
  std::int64_t largest = 0;
  for (const NetworkCall& call : recipe.calls()) {
    const Model& model = call.network.model;
    if (!recipe.trains(call.network.name) || !is_a_picture(model.outputs()[0].shape)) continue;
    const std::int64_t size = element_count(model.output_shapes(model.fitting_shapes())[0]);
    if (size <= largest) continue;
    largest = size;
    best = sampling_formula(recipe, call.network);
    if (!best) best = {call.within.subject, call.within.formula.part(call.term)};
  }
  return best;
}

}  // namespace trainer
