#pragma once

#include <functional>
#include <map>
#include <string>

#include "formula/formula.h"
#include "formula/value.h"

namespace trainer {

using Bindings = std::map<std::string, Value>;

/// Gives the results of a guest's call.
using LowerGuest = std::function<Values(const Term& call, const Values& operands)>;

/// Adds a formula's operations to the graph. Refuses as Formula::refuse does.
Value lower_formula(const Formula& formula, const Bindings& variables, Graph& graph,
                    const LowerGuest& guests = {});

}  // namespace trainer
