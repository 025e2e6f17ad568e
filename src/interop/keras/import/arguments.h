#pragma once

// One rule for every key of a saved object. It is left out only if it is known to be harmless, or
// has a value that says nothing. Any other key reaches a reader that understands or refuses it.

#include "base/config.h"

namespace trainer::keras {

enum class Saved { layer, input, model, measure, optimizer, compilation, other };

/// Whether the key, whatever its value, leaves the results of such an object as they are.
bool is_harmless(Saved kind, const std::string& key);

/// Removes what is harmless or says nothing, and spells out a None that is not the default.
void keep_what_counts(Config& arguments, Saved kind, const std::string& type);

/// The arguments that count, but for those which the caller has dealt with.
Config other_arguments(const Config& config, Saved kind, const Names& handled);

}  // namespace trainer::keras
