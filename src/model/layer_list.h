#pragma once

#include "base/arguments.h"
#include "model/network.h"

namespace trainer {

inline constexpr std::size_t kMaxLayers = 10'000;

/// Builds the layers of a model's definition, names them as Keras would, and connects them. It
/// refuses all layers that are wrong at once.
Network read_network(const Config& definition);

/// The type's name as Keras spells it; as written, where it is unknown.
std::string layer_type_name(const Arguments& arguments);

}  // namespace trainer
