#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/config.h"

namespace trainer::keras {

inline constexpr std::size_t kMaxJsonBytes = 32U << 20U;
inline constexpr std::size_t kMaxJsonValues = 2'000'000;
inline constexpr std::size_t kMaxJsonDepth = 100;

/// JSON as Python writes it, with NaN and Infinity. Keras's wrappers round tuples and arrays become
/// plain lists. `source` is the origin of every value.
Config parse_json(std::string_view text, const std::string& source);

/// The text of a map's entry. Empty where there is none.
inline std::string text_of(const Config& map, std::string_view key) {
  const Config* value = map.find(key);
  return value ? value->text : "";
}

/// Refuses a file whose structure is not Keras's, with a `fault` such as "a layer has no name".
[[noreturn]] void refuse_structure(const Config& where, const std::string& fault);

/// A map's entry, which must be there and of that kind.
const Config& entry_of(const Config& map, std::string_view key, Config::Kind kind);

/// {name: arguments}, or only the name where there are no arguments.
Config config_of(const std::string& name, Config arguments, const std::string& origin);

Config list_of(const Names& names);

using ValueTest = std::function<bool(const Config&)>;
/// Whether the tree, or any value in it, passes. They are tried in the order written.
bool holds(const Config& tree, const ValueTest& test);
void erase_everywhere(Config& tree, const ValueTest& test);
void erase_keys(Config& map, const Names& keys);
void rename_key(Config& map, const char* from, const char* to);

}  // namespace trainer::keras
