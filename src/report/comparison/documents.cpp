// A comparison as JSON, and as a page.

#include <fmt/format.h>

#include <algorithm>

#include "report/comparison/comparison.h"
#include "report/html.h"
#include "report/json.h"
#include "report/page.h"

namespace trainer {
namespace {

Json json_of(const Config& value) {
  if (value.is_null()) return {};
  if (value.is_scalar()) {
    const Json literal = Json::parse(value.text, nullptr, false);
    return literal.is_number() || literal.is_boolean() ? literal : Json(value.text);
  }
  Json all = value.is_map() ? Json::object() : Json::array();
  for (const Config& item : value.items) {
    (value.is_map() ? all[item.key] : all.emplace_back()) = json_of(item);
  }
  return all;
}

Json differing_settings(const RunComparison& comparison, const RunRecord& run) {
  Json settings = Json::object();
  for (const RunComparison::Difference& difference : comparison.differences) {
    const Config* value = run.settings.find(difference.key);
    settings[difference.key] = value ? json_of(*value) : Json();
  }
  return settings;
}

std::string table_row(const ComparisonTable& table, const ComparisonTable::Row& row) {
  std::string cells;
  for (std::size_t c = 0; c < row.cells.size(); ++c) {
    std::string content = html::text(row.cells[c]);
    if (c == 0 && !row.is_mean) {
      content =
          fmt::format(R"(<span class="key {}">{}</span>)", html::line_style(row.group), content);
    }
    const bool is_best = row.leads && c == table.word_columns + 1;
    cells += fmt::format(R"(<td class="{}">{}</td>)",
                         c < table.word_columns ? "words" : (is_best ? "leads" : ""), content);
  }
  return fmt::format(R"(<tr class="{}">{}</tr>)", row.is_mean ? "mean" : "", cells);
}

std::string table_section(const ComparisonTable& table) {
  std::string head, rows, notes;
  for (std::size_t c = 0; c < table.head.size(); ++c) {
    head += fmt::format(R"(<th class="{}">{}</th>)", c < table.word_columns ? "words" : "",
                        html::text(table.head[c]));
  }
  for (std::size_t r = 0; r < table.rows.size(); ++r) {
    if (r == 0 || table.rows[r].group != table.rows[r - 1].group) rows += "<tbody>";
    rows += table_row(table, table.rows[r]);
  }
  for (const std::string& note : table.notes) {
    notes += R"(<p class="soft">)" + html::text(note) + "</p>";
  }
  if (std::ranges::any_of(table.rows, &ComparisonTable::Row::leads)) {
    notes += fmt::format(R"(<p class="soft">The best {} is green.</p>)",
                         html::text(table.head[table.word_columns + 1]));
  }
  return fmt::format(
      R"(<section><h2>Settings that differ, and best scores</h2><div class="scroll"><table class="runs"><thead><tr>{}</tr></thead>{}</table></div>{}</section>)",
      head, rows, notes);
}

/// Each score of validation is followed by that of training.
std::string curves_section(const RunComparison& comparison) {
  constexpr std::size_t kMostCharts = 12;
  Names scores;
  for (const std::string& name : comparison.scores) {
    for (const std::string& one : {name, name.starts_with("val_") ? name.substr(4) : name}) {
      if (!is_among(one, scores) && scores.size() < kMostCharts) scores.push_back(one);
    }
  }
  std::string charts;
  for (const std::string& score : scores) {
    html::Chart chart{score, "epoch"};
    for (std::size_t g = 0; g < comparison.groups.size(); ++g) {
      for (const std::size_t r : comparison.groups[g]) {
        const RunRecord& run = comparison.runs[r];
        const std::vector<double> curve = run.history.curve(score);
        if (!curve.empty()) chart.lines.push_back({run.name, curve, g});
      }
    }
    if (!chart.lines.empty()) charts += chart.render();
  }
  return fmt::format(
      R"(<section><h2>Learning curves</h2><p class="soft">Each run has a line in its colour from the table. Point at a line to see its name.</p><div class="charts pairs">{}</div></section>)",
      charts);
}

}  // namespace

std::string to_json(const RunComparison& comparison) {
  Json runs = Json::array(), groups = Json::array();
  for (const RunRecord& run : comparison.runs) {
    Json scores = Json::object();
    for (const Score& score : run.best_scores()) scores[score.name] = score.value;
    runs.push_back({{"run", run.name},
                    {"status", run.status},
                    {"epochs", run.history.rows.size()},
                    {"best_epoch", run.best_epoch},
                    {"settings", differing_settings(comparison, run)},
                    {"scores", scores}});
  }
  for (const RunComparison::Group& group : comparison.groups) {
    Json names = Json::array(), means = Json::object(), deviations = Json::object();
    for (const std::size_t r : group) {
      names.push_back(comparison.runs[r].name);
      for (const Score& score : comparison.runs[r].best_scores()) {
        if (means.contains(score.name)) continue;
        const RunComparison::Spread spread = comparison.spread(group, score.name);
        means[score.name] = spread.mean;
        deviations[score.name] = spread.deviation;
      }
    }
    Json settings = differing_settings(comparison, comparison.runs[group[0]]);
    for (const char* key : {"fold", "seed"}) settings.erase(key);
    groups.push_back(
        {{"runs", names}, {"settings", settings}, {"mean", means}, {"deviation", deviations}});
  }
  return dump({{"runs", runs}, {"groups", groups}});
}

std::string to_page(const RunComparison& comparison) {
  return render_document(
      "Comparison of " + counted(std::ssize(comparison.runs), "run"),
      "Runs that differ only in their fold or seed share a colour.",
      table_section(ComparisonTable(comparison)) + "\n" + curves_section(comparison));
}

}  // namespace trainer
