#include "base/scores.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "base/text.h"

namespace trainer {
namespace {

/// Names come from users' files. One must neither break the line nor run in a spreadsheet.
std::string csv_cell(const std::string& name) {
  std::string cell = name.find_first_of("=+-@") == 0 ? "'" : "";
  for (const char letter : name) {
    if (letter == '"') cell += '"';
    cell += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return cell.find_first_of(",\"") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace

std::optional<double> find_score(const Scores& scores, std::string_view name) {
  const auto score = std::ranges::find(scores, name, &Score::name);
  return score == scores.end() ? std::nullopt : std::optional(score->value);
}

Scores with_foreground(const Scores& scores) {
  Scores all;
  for (auto mean = scores.begin(); mean != scores.end();) {
    const auto end = std::find_if_not(mean + 1, scores.end(), std::mem_fn(&Score::is_of_one_class));
    const std::string name = mean->name + kForegroundSuffix;
    if (std::any_of(mean, end, std::mem_fn(&Score::is_background)) && !find_score(scores, name)) {
      double sum = 0, present = 0;
      for (const Score& one : std::span(mean + 1, end)) {
        if (one.is_background || std::isnan(one.value)) continue;
        sum += one.value;
        ++present;
      }
      all.push_back({name, present > 0 ? sum / present : NAN});
    }
    all.insert(all.end(), mean, end);
    mean = end;
  }
  return all;
}

std::string to_string(const Scores& scores) {
  constexpr std::size_t kMostClasses = 8;
  const Scores shown = with_foreground(scores);
  Names parts;
  for (auto score = shown.begin(); score != shown.end();) {
    const double size = std::abs(score->value);
    const bool is_plain = size == 0 || (size >= 1e-3 && size < 1e6);
    parts.push_back(is_plain ? fmt::format("{} {:.4f}", score->name, score->value)
                             : fmt::format("{} {:.3e}", score->name, score->value));
    Names classes;
    while (++score != shown.end() && score->is_of_one_class) {
      classes.push_back(fmt::format("{:.2f}", score->value));
    }
    if (classes.empty() || classes.size() > kMostClasses) continue;
    parts.back() += " (" + join(classes, " ") + ")";
  }
  return join(parts);
}

std::string format_rate(double rate) {
  return rate < 100 ? fmt::format("{:.3g}", rate) : with_commas(std::llround(rate));
}

std::string history_header(const Scores& scores) {
  std::string line = "epoch";
  for (const Score& score : scores) line += "," + csv_cell(score.name);
  return line + ",learning_rate\n";
}

std::string history_row(std::int64_t epoch, const Scores& scores, double learning_rate) {
  std::string line = std::to_string(epoch);
  for (const Score& score : scores) line += fmt::format(",{:.9g}", score.value);
  return line + fmt::format(",{:.9g}\n", learning_rate);
}

}  // namespace trainer
