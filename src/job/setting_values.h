#pragma once

#include <fmt/format.h>

#include <cmath>

#include "base/config.h"
#include "base/error.h"
#include "base/files.h"

namespace trainer {

inline const Config& require(const Config& settings, const char* key, const char* remedy) {
  if (const Config* value = settings.find(key)) return *value;
  throw InputError(fmt::format("--{} is missing.", key), remedy);
}

/// Each of these keys that has no value takes the saved one.
inline void take_missing(Config& settings, const Config& saved, const Names& keys) {
  for (const std::string& key : keys) {
    if (saved.find(key) && !settings.find(key)) settings.set(key, saved.at(key));
  }
}

inline Path path_of(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value ? value->string() : "";
}

/// Such as 30s, 10m, 1.5h or 2d. Nothing for any other text.
inline std::optional<double> parse_duration(const std::string& text) {
  using Unit = std::pair<char, double>;
  for (const Unit& unit : {Unit{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}}) {
    if (!text.ends_with(unit.first)) continue;
    const auto count =
        parse_number(text.substr(0, text.find_last_not_of(' ', text.size() - 2) + 1));
    if (count && *count > 0) return *count * unit.second;
  }
  return std::nullopt;
}

/// In seconds. "off" is for ever.
inline double duration_of(const Config& settings, const char* key, double usual) {
  const Config* value = settings.find(key);
  if (!value) return usual;
  if (value->text == "off") return INFINITY;
  const std::optional<double> seconds = parse_duration(value->text);
  if (!seconds) value->refuse("a time with its unit, such as 30s, 10m or 4h, or 'off'");
  return *seconds;
}

inline bool is_on(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value && value->boolean();
}

/// Empty for a run that starts afresh, with --resume or without.
inline Path resumed_checkpoint(const Config& settings) {
  const Path last = path_of(settings, "out") / "last.h5";
  std::error_code missing;
  return is_on(settings, "resume") && std::filesystem::exists(last, missing) ? last : Path();
}

}  // namespace trainer
