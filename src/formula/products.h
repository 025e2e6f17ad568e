#pragma once

#include "formula/formula.h"
#include "formula/value.h"

namespace trainer {

/// The result of matmul or einsum. Nothing for other calls.
std::optional<Value> multiplied(const Term& call, const Values& in);

}  // namespace trainer
