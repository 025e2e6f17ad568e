#pragma once

// For those who rewrite a model's definition.

#include <algorithm>
#include <utility>

#include "base/config.h"

namespace trainer {

inline Config* entry_of(Config& map, std::string_view key) {
  const auto entry = std::ranges::find(map.items, key, &Config::key);
  return map.is_map() && entry != map.items.end() ? &*entry : nullptr;
}

/// Rewrites a bare `Name` as `Name: {}`, so that arguments can be set.
inline Config& arguments_of(Config& spelling) {
  if (spelling.is_scalar()) {
    const std::string type = std::exchange(spelling.text, "");
    spelling.kind = Config::Kind::map;
    spelling.set(type, {.origin = spelling.origin});
  }
  Config& arguments = spelling.items[0];
  if (arguments.is_null()) arguments.kind = Config::Kind::map;
  return arguments;
}

inline Config& layers_of(Config& definition) {
  Config* layers = entry_of(definition, "layers");
  return layers ? *layers : definition;
}

}  // namespace trainer
