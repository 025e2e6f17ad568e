#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "data/sources/names.h"
#include "data/sources/tables/series.h"

namespace trainer {
namespace {

void require_filled(const TableRows& rows, const TextColumn& column) {
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    if (!column[row].empty() || !rows.is_complete(row)) continue;
    throw InputError(
        fmt::format("the column {} is empty at {}.", in_quotes(column.name()), rows.place_of(row)),
        "Write the name of its series in every row.");
  }
}

/// "north" in a few rows among many of "North" would become a series too short for a window.
void require_one_spelling(const TableRows& rows, const TextColumn& column,
                          const RowNumbers& numbers, std::int64_t window) {
  std::vector<std::int64_t> counts(count_distinct(numbers)), first_rows(counts.size());
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    if (counts[numbers[row]]++ == 0) first_rows[numbers[row]] = row;
  }
  std::map<Names, std::size_t> by_words;
  for (std::size_t own = 0; own < counts.size(); ++own) {
    const std::size_t other =
        by_words.try_emplace(words_of(column[first_rows[own]]), own).first->second;
    const auto [rare, usual] =
        counts[own] < counts[other] ? std::pair(own, other) : std::pair(other, own);
    if (counts[rare] >= window || counts[usual] < window ||
        plain_number(column[first_rows[rare]])) {
      continue;
    }
    throw InputError(
        fmt::format("the series {} at {} is spelt much like {}.",
                    in_quotes(column[first_rows[rare]]), rows.place_of(first_rows[rare]),
                    in_quotes(column[first_rows[usual]])),
        "Spell them alike if they are one series, and else rename one.");
  }
}

}  // namespace

RowNumbers known_series(const TableRows& rows, const SourceOptions& options) {
  RowNumbers series(rows.size());
  for (const TextColumn& column : rows.series_columns()) {
    require_filled(rows, column);
    const RowNumbers numbers = number_cells(column);
    require_one_spelling(rows, column, numbers, options.window);
    series = number_pairs(series, numbers);
  }
  if (!rows.series_columns().empty()) return series;

  const TextColumn* groups = rows.group_column().empty() ? nullptr : rows.group_column().data();
  std::int64_t longest = 1;
  for (std::int64_t row = 1, start = 0; row < rows.size(); ++row) {
    const bool goes_on = rows.file_of(row) == rows.file_of(row - 1) &&
                         (groups == nullptr || (*groups)[row] == (*groups)[row - 1]);
    series[row] = series[row - 1] + (goes_on ? 0 : 1);
    if (!goes_on) start = row;
    longest = std::max(longest, row + 1 - start);
  }
  // Groups that take turns leave no room for a window, unless each is gathered.
  const bool take_turns = longest < options.window || 3 * count_distinct(series) > rows.size();
  return groups != nullptr && take_turns ? number_cells(*groups) : series;
}

bool files_overlap(const TableRows& rows, const Times& times) {
  std::vector<std::pair<double, double>> spans(rows.files().size(), {INFINITY, -INFINITY});
  for (std::int64_t row = 0; row < std::ssize(times.values); ++row) {
    auto& [first, last] = spans[rows.file_of(row)];
    first = std::fmin(first, times.values[row]);
    last = std::fmax(last, times.values[row]);
  }
  std::erase_if(spans, [](const auto& span) { return span.first > span.second; });
  std::ranges::sort(spans);
  // Exports that follow each other often share a few rows.
  return std::ranges::adjacent_find(spans, [](const auto& early, const auto& late) {
           const double shared = std::min(early.second, late.second) - late.first;
           return 2 * shared > std::min(early.second - early.first, late.second - late.first);
         }) != spans.end();
}

}  // namespace trainer
