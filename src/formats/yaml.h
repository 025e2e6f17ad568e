#pragma once

#include <string>

#include "base/config.h"
#include "base/files.h"

namespace trainer {

inline constexpr std::size_t kMaxYamlBytes = 4U << 20U;
inline constexpr std::size_t kMaxYamlValues = 500'000;  ///< With aliases expanded.
inline constexpr int kMaxYamlDepth = 32;

/// UTF-8, -16 or -32, with any line ending.
Config read_yaml(const Path& path);

/// Values name "<source>:<line>" as their origin, or only the source where it is a flag.
Config parse_yaml(const std::string& text, const std::string& source);

/// The top level and its lists take a line an entry. All that is deeper stays on that line.
std::string to_yaml(const Config& config);

}  // namespace trainer
