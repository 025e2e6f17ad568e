#include "report/scores.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace trainer {

std::optional<double> find_score(const Scores& scores, std::string_view name) {
  const auto score = std::ranges::find(scores, name, &Score::name);
  return score == scores.end() ? std::nullopt : std::optional(score->value);
}

std::string to_string(const Scores& scores) {
  Names parts;
  for (const auto& [name, value] : scores) {
    const bool is_plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
    parts.push_back(is_plain ? fmt::format("{} {:.4f}", name, value)
                             : fmt::format("{} {:.3e}", name, value));
  }
  return join(parts);
}

std::string history_header(const Names& scores) {
  return "epoch," + join(scores, ",") + ",learning_rate\n";
}

std::string history_row(std::int64_t epoch, const Scores& scores, double learning_rate) {
  std::string line = std::to_string(epoch);
  for (const Score& score : scores) line += fmt::format(",{:.9g}", score.value);
  return line + fmt::format(",{:.9g}\n", learning_rate);
}

}  // namespace trainer
