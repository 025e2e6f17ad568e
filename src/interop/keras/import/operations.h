#pragma once

// Arithmetic between Keras tensors, such as `x / 255`, which each Keras saves in its own way.

#include "interop/keras/import/calls.h"
#include "interop/keras/origin.h"

namespace trainer::keras {

/// A layer, before it has a name and inputs.
struct Translated {
  std::string type;
  Config arguments = Config::map();
};

bool is_operation(const Config& layer, const Version& version);

/// An Expression over `references_in(call)`, or an Activation. An operation that neither can
/// express keeps its own name, which is no layer's.
Translated translate_operation(const Config& layer, const Call& call);

}  // namespace trainer::keras
