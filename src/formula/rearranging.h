#pragma once

#include "formula/formula.h"
#include "formula/value.h"

namespace trainer {

/// The result of a call that only moves elements, such as x[:, 0]. Nothing for other calls.
std::optional<Value> rearranged(const Term& call, const Values& in);

/// The axes that a call names, each once; all of them if it names none.
Axes axes_of(const Term& call, const Value& x);
/// The axis of a call that takes only one.
std::size_t axis_of(const Term& call, std::size_t rank);

/// `axes` have size 1.
Value without_axes(const Value& x, const Axes& axes);

}  // namespace trainer
