#include "model/networks/batch_uses.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/networks/guests.h"

namespace trainer {
namespace {

/// One thing that a formula does with an array. The weightiest decides.
struct Clue {
  enum class Weight { none, computed_with, read, classified };
  Weight weight = Weight::none;
  BatchUse use;

  /// Of tensors that are combined, the smaller is broadcast.
  std::pair<Weight, double> rank() const {
    double size = 1;
    for (const std::int64_t n : use.shape) size *= n == kFree ? 1e6 : static_cast<double>(n);
    return {weight, weight == Weight::computed_with ? size : 0};
  }
};

class ClueFinder {
 public:
  ClueFinder(const Recipe& recipe, BatchArray array) : recipe_(recipe), array_(array) {}

  void search(const Formula& formula) {
    const std::vector<Term>& terms = formula.terms;
    const std::vector<bool> is_alike = shaped_alike(terms);
    for (std::size_t t = 0; t < terms.size(); ++t) {
      const Term& term = terms[t];
      if (is_alike[t]) {
        consider_output(terms, t, Clue::Weight::computed_with, BatchUse::Kind::values);
      }
      for (std::size_t i = 0; i < term.operands.size(); ++i) {
        const bool is_itself = BatchArray::of(terms[term.operands[i]]) == array_;
        is_scaled_ |= is_itself && (term.name == "multiply" || term.name == "divide");
        if (const NamedNetwork* network = recipe_.called_by(term)) {
          if (is_alike[term.operands[i]]) consider_input(network->model, i, is_itself);
        } else if (is_itself && term.kind == Term::Kind::guest && !is_draw(term)) {
          consider_comparison(terms, term, i);
        }
      }
    }
  }

  std::optional<BatchUse> result() const {
    if (best_.weight == Clue::Weight::none) return std::nullopt;
    BatchUse use = best_.use;
    use.is_scaled = is_scaled_;
    use.compared_with = compared_with_;
    return use;
  }

 private:
  /// The terms that element-wise functions and losses tie to the array.
  std::vector<bool> shaped_alike(const std::vector<Term>& terms) const {
    std::vector<bool> marks(terms.size());
    for (std::size_t t = 0; t < terms.size(); ++t) marks[t] = BatchArray::of(terms[t]) == array_;
    for (std::vector<bool> before; before != marks;) {
      before = marks;
      for (std::size_t t = 0; t < terms.size(); ++t) {
        std::vector<std::size_t> tied = terms[t].operands;
        if (terms[t].kind == Term::Kind::call && keeps_shape(terms[t].name)) {
          tied.push_back(t);
        } else if (!is_loss(terms[t])) {
          continue;
        }
        if (std::ranges::none_of(tied, [&](std::size_t u) -> bool { return marks[u]; })) continue;
        for (const std::size_t u : tied) marks[u] = terms[u].kind != Term::Kind::number;
      }
    }
    return marks;
  }

  bool is_loss(const Term& term) const {
    return term.kind == Term::Kind::guest && term.operands.size() == 2 && !is_draw(term) &&
           !recipe_.called_by(term);
  }

  void consider(Clue clue) {
    if (clue.rank() > best_.rank()) best_ = std::move(clue);
  }

  void consider_input(const Model& model, std::size_t position, bool is_itself) {
    if (position >= model.inputs().size()) return;
    const ModelInput& input = model.inputs()[position];
    if (is_itself && array_.is_target && input.index_limit && squeezed(input.shape).empty()) {
      return consider({Clue::Weight::classified, {BatchUse::Kind::labels, {*input.index_limit}}});
    }
    consider({is_itself ? Clue::Weight::read : Clue::Weight::computed_with,
              {BatchUse::Kind::values, input.shape, is_channels_first(model, input.name)}});
  }

  /// Behind any element-wise functions of it.
  void consider_output(const std::vector<Term>& terms, std::size_t t, Clue::Weight weight,
                       BatchUse::Kind kind) {
    while (terms[t].kind == Term::Kind::call && keeps_shape(terms[t].name)) {
      t = terms[t].operands[0];
    }
    const bool is_part = terms[t].kind == Term::Kind::result;
    const NamedNetwork* network = recipe_.called_by(terms[is_part ? terms[t].operands[0] : t]);
    if (!network) return;
    const std::size_t k = is_part ? static_cast<std::size_t>(terms[t].numbers[0]) : 0;
    const ModelOutput& output = network->model.outputs()[k];
    consider(
        {weight, {kind, output.shape.empty() ? Shape{1} : output.shape, output.channels_first}});
    if (weight != Clue::Weight::computed_with) compared_with_.emplace_back(network->name, k);
  }

  void consider_comparison(const std::vector<Term>& terms, const Term& call, std::size_t position) {
    using enum BatchUse::Kind;
    const bool is_truth = array_.is_target && position == 0;
    if (call.name == "one_hot") {
      if (is_truth) consider({Clue::Weight::classified, {labels, {call.repeats}}});
      return;
    }
    BatchUse::Kind kind = values;
    if (is_truth && call.name == "binary_crossentropy") kind = probabilities;
    if (is_truth && call.name == "categorical_crossentropy") kind = one_hot;
    if (is_truth && call.name.starts_with("sparse")) kind = labels;
    consider_output(terms, call.operands[1 - position],
                    kind == values ? Clue::Weight::read : Clue::Weight::classified, kind);
  }

  const Recipe& recipe_;
  BatchArray array_;
  Clue best_;
  bool is_scaled_ = false;
  std::vector<std::pair<std::string, std::size_t>> compared_with_;
};

std::vector<const NetworkFormula*> formulas_in(const Recipe& recipe) {
  std::vector<const NetworkFormula*> all;
  for (const PhaseLoss& phase : recipe.phases) all.push_back(&phase);
  if (recipe.preview) all.push_back(&*recipe.preview);
  return all;
}

BatchUse use_of(const Recipe& recipe, BatchArray array) {
  ClueFinder finder(recipe, array);
  for (const NetworkFormula* within : formulas_in(recipe)) finder.search(within->formula);
  if (const std::optional<BatchUse> use = finder.result()) return *use;
  throw InputError(
      fmt::format("{}: no phase tells the shape of {}.", formulas_in(recipe)[0]->subject,
                  array.name()),
      array.is_target
          ? "Pass it to a network, or compare it with one's output."
          : "Pass it to a network, compare it with one's output, or give --input-shape.");
}

}  // namespace

BatchUses BatchUses::of(const Recipe& recipe, const std::vector<Shape>& stated) {
  std::size_t inputs = stated.size(), targets = 0;
  for (const NetworkFormula* within : formulas_in(recipe)) {
    for (const Term& term : within->formula.terms) {
      if (const std::optional<BatchArray> array = BatchArray::of(term)) {
        std::size_t& count = array->is_target ? targets : inputs;
        count = std::max(count, array->index + 1);
      }
    }
  }
  BatchUses uses;
  for (std::size_t i = 0; i < inputs; ++i) {
    uses.inputs.push_back(i < stated.size() ? BatchUse{.shape = stated[i]}
                                            : use_of(recipe, {false, i}));
  }
  for (std::size_t k = 0; k < targets; ++k) uses.targets.push_back(use_of(recipe, {true, k}));
  return uses;
}

}  // namespace trainer
