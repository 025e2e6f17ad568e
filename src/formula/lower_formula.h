#pragma once

#include <map>
#include <string>

#include "formula/formula.h"
#include "formula/value.h"

namespace trainer {

using Bindings = std::map<std::string, Value>;

/// Adds a formula's operations to the graph. Refuses as Formula::refuse does.
Value lower_formula(const Formula& formula, const Bindings& variables, Graph& graph);

}  // namespace trainer
