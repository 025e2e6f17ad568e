#pragma once

// What a phase's formula can call beside the networks and the usual functions: losses and draws.

#include "formula/value.h"
#include "model/lowering.h"
#include "model/networks/recipe.h"

namespace trainer {

std::span<const Function> guest_functions();

inline bool is_draw(const Term& term) { return term.name.starts_with("random."); }

/// The shape without its axes of size 1.
Shape squeezed(Shape shape);

/// The mean over all axes but the batch.
Value mean_of_each_sample(const Value& x);

Value lower_draw(const Term& call, const Values& in, Lowering& lowering, const BatchAxis& batch);

/// A loss, as one number for each sample, or one_hot. `is_linear` says that y_pred is the output of
/// a network that ends without an activation.
Value lower_comparison(const Term& call, const Values& in, bool is_linear);

}  // namespace trainer
