#pragma once

#include <map>
#include <string>

#include "formula/calculator.h"
#include "formula/formula.h"

namespace trainer {

using Bindings = std::map<std::string, Value>;

/// Adds a formula's operations to the calculator's graph. Refuses as Formula::refuse does.
Value lower_formula(const Formula& formula, const Bindings& variables,
                    const Calculator& calculator);

}  // namespace trainer
