#pragma once

#include "interop/keras/export/network.h"

namespace trainer::keras {

/// Adds an Expression as Keras's own operations, which load without custom objects. Returns the
/// result's tensor.
Json add_formula(Network& network, const std::string& name, const std::string& formula,
                 const std::vector<Json>& inputs);

}  // namespace trainer::keras
