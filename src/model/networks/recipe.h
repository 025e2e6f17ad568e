#pragma once

// Several networks, and the formulas that call them.

#include <optional>

#include "formula/formula.h"
#include "model/model.h"

namespace trainer {

struct NamedNetwork {
  std::string name;
  Model model;
};

/// A formula of the batch, which may call networks, draw random numbers and take losses.
struct NetworkFormula {
  std::string subject;  ///< Such as "job.yaml:7: the loss of phase 'critic'".
  Formula formula;
};

struct PhaseLoss : NetworkFormula {
  std::string name;
  Names trained;
};

/// A call of a network within a formula.
struct NetworkCall {
  const NetworkFormula& within;
  std::size_t term;
  const NamedNetwork& network;

  const Term& operand(std::size_t i) const {
    return within.formula.terms[within.formula.terms[term].operands[i]];
  }
  std::size_t operand_count() const { return within.formula.terms[term].operands.size(); }
};

/// x1 to x9 and y1 to y9, where x is x1 and y is y1.
struct BatchArray {
  /// Nothing, unless the term is one.
  static std::optional<BatchArray> of(const Term& term);

  std::string name() const;
  bool operator==(const BatchArray&) const = default;

  bool is_target = false;
  std::size_t index = 0;
};

struct Recipe {
  static constexpr std::size_t kMaxNetworks = 8;

  /// Refuses a name that a formula could not call.
  static void check_name(const Config& network);

  NetworkFormula parse(const Config& text, const std::string& what) const;
  /// Null unless the term calls a network.
  const NamedNetwork* called_by(const Term& term) const;
  /// Those of the preview, and then those of the phases, in their order.
  std::vector<NetworkCall> calls() const;
  bool trains(const std::string& network) const;

  std::vector<NamedNetwork> networks;
  std::vector<PhaseLoss> phases;
  std::optional<NetworkFormula> preview;  ///< What the report shows.
};

/// Runs `work`, and names the formula in its refusals.
void blaming(const NetworkFormula& formula, const std::function<void()>& work);

}  // namespace trainer
