#include "base/sizes.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/text.h"

namespace trainer {

std::optional<std::uint64_t> parse_bytes(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_number(text.substr(0, digits));
  std::string unit;
  for (const unsigned char letter : text.substr(digits)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (!number) return std::nullopt;
  double bytes = *number;
  if (!unit.empty() && unit != "b") {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string::npos || (!rest.empty() && rest != "b" && rest != "ib")) {
      return std::nullopt;
    }
    bytes *= std::pow(rest == "b" ? 1000 : 1024, power + 1);
  }
  return bytes < 1e18 ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

}  // namespace trainer
