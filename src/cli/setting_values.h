#pragma once

#include <fmt/format.h>

#include "base/config.h"
#include "base/error.h"
#include "base/files.h"

namespace trainer {

inline const Config& require(const Config& settings, const char* key, const char* remedy) {
  if (const Config* value = settings.find(key)) return *value;
  throw InputError(fmt::format("--{} is missing.", key), remedy);
}

inline Path path_of(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value ? value->string() : "";
}

inline bool is_on(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value && value->boolean();
}

}  // namespace trainer
