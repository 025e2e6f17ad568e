#include "formula/formula.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {

void Formula::refuse(std::size_t offset, const std::string& mistake,
                     const std::string& remedy) const {
  constexpr std::size_t kShown = 30;
  const std::string_view before = std::string_view(text).substr(0, offset);
  const auto line = std::ranges::count(before, '\n') + 1;
  const std::size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  const std::string_view rest = std::string_view(text).substr(before.size(), kShown);
  throw InputError(
      fmt::format("has a mistake in its formula at {}column {}, {}: {}.",
                  line > 1 ? fmt::format("line {}, ", line) : "", column,
                  rest.empty() ? "its end" : in_quotes(rest.substr(0, rest.find('\n'))), mistake),
      remedy);
}

}  // namespace trainer
