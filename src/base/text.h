#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

using Names = std::vector<std::string>;

bool is_among(std::string_view word, const Names& words);

std::string join(const Names& parts, std::string_view separator = ", ");

/// Splits at each separator and trims the parts.
Names split(std::string_view text, char separator);

std::string lower_case(std::string_view text);

/// The known name that `word` is probably a misspelling of.
std::optional<std::string> nearest(std::string_view word, const Names& known);

/// A remedy for an unknown name: "Did you mean ...?", or else the list of known names.
std::string suggest(std::string_view word, const Names& known);

/// In quotes, shortened, and without control characters: fit for a one-line message.
std::string in_quotes(std::string_view text);

/// A finite decimal number or a fraction such as "1/255", in any locale.
std::optional<double> parse_number(std::string_view text);
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "1 rank", "60,000 samples".
std::string counted(std::int64_t count, std::string_view noun);
std::string with_commas(std::int64_t number);
std::string format_bytes(std::uint64_t bytes);

/// As one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// FNV-1a. Stable across machines and versions, which std::hash is not.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t hash = 0xcbf29ce484222325);

/// An environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

}  // namespace trainer
