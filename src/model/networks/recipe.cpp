#include "model/networks/recipe.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/networks/guests.h"

namespace trainer {
namespace {

Names batch_array_names() {
  Names names{"x", "y"};
  for (const char letter : {'x', 'y'}) {
    for (int n = 1; n <= 9; ++n) names.push_back(fmt::format("{}{}", letter, n));
  }
  return names;
}

}  // namespace

std::optional<BatchArray> BatchArray::of(const Term& term) {
  if (term.kind != Term::Kind::variable) return std::nullopt;
  return BatchArray{term.name[0] == 'y', term.name.size() == 1 ? 0U : term.name[1] - '1'};
}

std::string BatchArray::name() const {
  return (is_target ? "y" : "x") + (index == 0 ? "" : std::to_string(index + 1));
}

void Recipe::check_name(const Config& network) {
  const std::string& name = network.key;
  const auto is_letter = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  const bool is_taken = find_function(name) || find_function(name, guest_functions()) ||
                        is_among(name, batch_array_names());
  if (!name.empty() && !is_taken && std::ranges::all_of(name, is_letter) && name[0] > '9') return;
  throw InputError(
      fmt::format("{}: a formula could not call a network {}.", network.place(), in_quotes(name)),
      "Name it with letters, digits and _, and not like a function, x or y.");
}

NetworkFormula Recipe::parse(const Config& text, const std::string& what) const {
  std::vector<Function> guests(guest_functions().begin(), guest_functions().end());
  for (const auto& [name, model] : networks) {
    guests.push_back({name, "*operands training=None", model.outputs().size()});
  }
  NetworkFormula parsed{text.place() + ": " + what};
  const std::string& written = text.string();
  blaming(parsed, [&] { parsed.formula = Formula::parse(written, batch_array_names(), guests); });
  return parsed;
}

const NamedNetwork* Recipe::called_by(const Term& term) const {
  const auto network = std::ranges::find(networks, term.name, &NamedNetwork::name);
  return term.kind == Term::Kind::guest && network != networks.end() ? &*network : nullptr;
}

std::vector<NetworkCall> Recipe::calls() const {
  std::vector<NetworkCall> all;
  const auto search = [&](const NetworkFormula& within) {
    for (std::size_t t = 0; t < within.formula.terms.size(); ++t) {
      if (const NamedNetwork* network = called_by(within.formula.terms[t])) {
        all.push_back({within, t, *network});
      }
    }
  };
  if (preview) search(*preview);
  std::ranges::for_each(phases, search);
  return all;
}

bool Recipe::trains(const std::string& network) const {
  return std::ranges::any_of(
      phases, [&](const PhaseLoss& phase) { return is_among(network, phase.trained); });
}

void blaming(const NetworkFormula& formula, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    throw LayerError(formula.subject + " " + error.what(), error.remedy());
  }
}

}  // namespace trainer
