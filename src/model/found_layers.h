#pragma once

#include <optional>

#include "base/config.h"

namespace trainer {

struct FoundLayer {
  Config* spelling;  ///< It may move when a model round it gets an argument.
  std::string name, path, type;
  std::optional<std::size_t> parent;  ///< The position of the model round it.
  bool holds_layers = false;
};

/// The layers of a definition, at any depth. A nested model comes before its layers.
std::vector<FoundLayer> all_layers(Config& definition);

}  // namespace trainer
