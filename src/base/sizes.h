#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace trainer {

/// A number of bytes, such as "4096", "512MiB", "1.5 GB" or "8G". A lone letter counts in 1,024s.
std::optional<std::uint64_t> parse_bytes(std::string_view text);

}  // namespace trainer
