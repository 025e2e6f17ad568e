#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/comparison/comparison.h"

namespace trainer {
namespace {

constexpr std::size_t kMostScoreColumns = 6;

std::string score_cell(double value) {
  if (std::isnan(value)) return "-";
  const double size = std::abs(value);
  return size == 0 || (size >= 1e-3 && size < 1e4) ? fmt::format("{:.4f}", value)
                                                   : fmt::format("{:.2e}", value);
}

Names run_cells(const RunComparison& comparison, std::size_t r,
                std::span<const std::string> scores) {
  const RunRecord& run = comparison.runs[r];
  Names cells{run.is_finished() ? run.name : fmt::format("{} ({})", run.name, run.status)};
  for (const RunComparison::Difference& difference : comparison.differences) {
    cells.push_back(difference.cells[r]);
  }
  cells.push_back(
      run.best_epoch == 0 ? "-" : fmt::format("{} of {}", run.best_epoch, run.history.rows.size()));
  const Scores best = run.best_scores();
  for (const std::string& name : scores) {
    cells.push_back(score_cell(find_score(best, name).value_or(NAN)));
  }
  return cells;
}

/// Empty unless at least two of its runs have ended.
Names mean_cells(const RunComparison& comparison, const RunComparison::Group& group,
                 std::span<const std::string> scores) {
  const auto count =
      std::ranges::count_if(group, [&](std::size_t r) { return comparison.runs[r].is_finished(); });
  if (count < 2) return {};
  Names cells{fmt::format("mean of {}", count)};
  for (const RunComparison::Difference& difference : comparison.differences) {
    const bool is_draw = difference.key == "fold" || difference.key == "seed";
    cells.push_back(is_draw ? "" : difference.cells[group[0]]);
  }
  cells.emplace_back();
  for (const std::string& name : scores) {
    const RunComparison::Spread spread = comparison.spread(group, name);
    cells.push_back(score_cell(spread.mean) +
                    (spread.count > 1 ? " ± " + score_cell(spread.deviation) : ""));
  }
  return cells;
}

Names notes_on(const RunComparison& comparison, bool has_means) {
  Names notes;
  for (const RunComparison::Difference& difference : comparison.differences) {
    for (std::size_t v = 0; v < difference.variants.size(); ++v) {
      notes.push_back(fmt::format(
          "{} {}: {}", difference.key, RunComparison::Difference::variant_name(v),
          difference.variants[v] == "-" ? "only what all runs have" : difference.variants[v]));
    }
  }
  notes.emplace_back(has_means ? "The scores are those of each run's best.h5, and ± is their "
                                 "standard deviation over folds and seeds."
                               : "The scores are those of each run's best.h5.");
  const auto differs = [&](const char* key) {
    return std::ranges::count(comparison.differences, key, &RunComparison::Difference::key) > 0;
  };
  if (std::ranges::any_of(std::array{"data", "validation", "validation-split", "split", "split-by"},
                          differs)) {
    notes.emplace_back("Some runs may have been scored on other samples than the rest.");
  }
  if (differs("loss") || differs("loss-weights")) {
    notes.emplace_back("The losses differ, so compare the metrics.");
  }
  return notes;
}

/// In characters of UTF-8.
std::size_t width_of(const std::string& cell) {
  return std::ranges::count_if(cell, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace

ComparisonTable::ComparisonTable(const RunComparison& comparison)
    : head{"run"}, word_columns(1 + comparison.differences.size()) {
  const std::span scores =
      std::span(comparison.scores).first(std::min(comparison.scores.size(), kMostScoreColumns));
  for (const RunComparison::Difference& difference : comparison.differences) {
    head.push_back(difference.key);
  }
  head.emplace_back("best epoch");
  head.insert(head.end(), scores.begin(), scores.end());
  const std::optional<std::size_t> leader = comparison.leader();
  for (std::size_t g = 0; g < comparison.groups.size(); ++g) {
    const Names means = mean_cells(comparison, comparison.groups[g], scores);
    for (const std::size_t r : comparison.groups[g]) {
      rows.push_back({run_cells(comparison, r, scores), g, false,
                      leader == g && means.empty() && comparison.runs[r].is_finished()});
    }
    if (!means.empty()) rows.push_back({means, g, true, leader == g});
  }
  notes = notes_on(comparison, std::ranges::any_of(rows, &Row::is_mean));
}

std::string to_text(const RunComparison& comparison) {
  const ComparisonTable table(comparison);
  std::vector<std::size_t> widths(table.head.size());
  const auto measure = [&](const Names& cells) {
    for (std::size_t c = 0; c < cells.size(); ++c) {
      widths[c] = std::max(widths[c], width_of(cells[c]));
    }
  };
  measure(table.head);
  for (const ComparisonTable::Row& row : table.rows) measure(row.cells);
  Names lines;
  const auto add = [&](Names cells, bool leads) {
    for (std::size_t c = 0; c < cells.size(); ++c) {
      cells[c].append(widths[c] - width_of(cells[c]), ' ');
    }
    const std::string line = join(cells, "  ") + (leads ? "  best" : "");
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  };
  add(table.head, false);
  for (const ComparisonTable::Row& row : table.rows) {
    add(row.cells, row.leads);
    if (row.is_mean || &row == &table.rows.back()) lines.emplace_back();
  }
  lines.insert(lines.end(), table.notes.begin(), table.notes.end());
  for (std::string& line : lines) {
    std::ranges::replace_if(
        line, [](unsigned char letter) { return letter < ' '; }, ' ');
  }
  return join(lines, "\n") + "\n";
}

}  // namespace trainer
