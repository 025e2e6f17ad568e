#include "formula/formula.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {

Formula Formula::part(std::size_t term) const {
  std::vector<bool> is_used(term + 1);
  is_used.back() = true;
  for (std::size_t t = is_used.size(); t-- > 0;) {
    if (!is_used[t]) continue;
    for (const std::size_t operand : terms[t].operands) is_used[operand] = true;
  }
  Formula used{text};
  std::vector<std::size_t> new_place(is_used.size());
  for (std::size_t t = 0; t < is_used.size(); ++t) {
    if (!is_used[t]) continue;
    new_place[t] = used.terms.size();
    for (std::size_t& operand : used.terms.emplace_back(terms[t]).operands) {
      operand = new_place[operand];
    }
  }
  return used;
}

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
