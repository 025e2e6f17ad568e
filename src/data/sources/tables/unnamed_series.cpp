#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "data/sources/names.h"
#include "data/sources/tables/series.h"
#include "data/sources/tables/time_columns.h"
#include "formats/csv_times.h"

namespace trainer {
namespace {

/// Such as "store", "patient_id" or "StationId", but not "unit_price".
bool is_name_of_series(const std::string& name) {
  static const Names kNouns{
      "series",  "shop",    "store",   "ticker",  "symbol",   "stock",   "site",     "station",
      "sensor",  "unit",    "patient", "subject", "machine",  "engine",  "device",   "meter",
      "city",    "country", "region",  "item",    "product",  "sku",     "user",     "customer",
      "company", "name",    "group",   "branch",  "location", "plant",   "building", "account",
      "asset",   "turbine", "vehicle", "trial",   "episode",  "session", "sequence"};
  Names words = words_of(name);
  if (words.empty()) return false;
  if (words.back() == "id" || name.ends_with("Id") || name.ends_with("ID")) return true;
  if (words.size() == 2 && is_among(words[1], {"name", "no", "nr", "nbr", "number", "code"})) {
    words.pop_back();
  }
  return words.size() == 1 && is_among(words[0], kNouns);
}

struct SeriesCandidate {
  std::string name;
  bool is_named = false, is_text = false, is_input = false;
  RowNumbers values;
};

/// Whole numbers, or words that are not of the calendar.
bool could_name_series(const TableFile& table, std::size_t column) {
  const bool is_text = table.kind_of(column) == TableFile::Kind::text;
  return std::ranges::all_of(table.head(), [&](const CsvRow& row) {
    const std::string& cell = row.cells[column];
    if (is_text) return !is_weekday_name(cell) && !parse_time_of_day(cell);
    const double number = plain_number(cell).value_or(0);
    return number == std::floor(number);
  });
}

class SeriesFinder {
 public:
  SeriesFinder(const TableRows& rows, const ColumnChoice& choice, const RowNumbers& series,
               const SourceOptions& options)
      : rows_(rows), choice_(choice), series_(series), options_(options) {}

  /// Reads the columns that are worth a look.
  void gather(bool has_times, bool has_ties) {
    constexpr std::size_t kMostCandidates = 12;
    const TableFile table = open_table(rows_.path(), options_);
    std::unordered_set<std::string> used;
    for (const ColumnGroup& group : choice_.groups) {
      used.insert(group.columns.begin(), group.columns.end());
    }
    for (std::size_t i = 0; i < table.columns().size(); ++i) {
      const std::string& name = table.columns()[i];
      const bool is_named = is_name_of_series(name);
      const bool is_text = table.kind_of(i) == TableFile::Kind::text;
      if (!(is_named || has_ties || (!has_times && !used.contains(name))) || name.empty() ||
          !table.is_unique(name) || is_name_of_time(name) || is_among(name, choice_.targets) ||
          is_among(name, choice_.series) || !could_name_series(table, i)) {
        continue;
      }
      candidates_.push_back({name, is_named, is_text});
    }
    std::ranges::stable_sort(candidates_, std::greater{}, [](const SeriesCandidate& one) {
      return std::pair(one.is_named, one.is_text);
    });
    candidates_.resize(std::min(candidates_.size(), kMostCandidates));
    for (SeriesCandidate& one : candidates_) {
      one.is_input = std::ranges::count(options_.inputs, lower_case(one.name), lower_case) > 0;
    }
    if (!candidates_.empty()) read_values();
  }

  /// The few columns that, with the time, tell nearly all rows apart.
  Names by_ties(const Times& times) const {
    constexpr std::size_t kMostColumns = 3;
    RowNumbers moments = number_pairs(series_, number_values(times.values)), parts = series_;
    std::vector<std::int64_t> crowds(count_distinct(moments));
    for (const std::int32_t moment : moments) ++crowds[moment];
    // A measurement tells rows apart too, but it takes far more values to do so.
    const std::int64_t most_series = 3 * std::ranges::max(crowds) * count_distinct(series_);
    const std::int64_t ties = rows_.size() - count_distinct(moments);
    Names names;
    while (names.size() < kMostColumns) {
      const SeriesCandidate* best = nullptr;
      std::int64_t most_moments = count_distinct(moments);
      for (const SeriesCandidate& one : candidates_) {
        const std::int64_t count = count_distinct(number_pairs(parts, one.values));
        if (3 * count > rows_.size() || (count > most_series && !one.is_named)) continue;
        const std::int64_t told = count_distinct(number_pairs(moments, one.values));
        if (told > most_moments) best = &one;
        most_moments = std::max(most_moments, told);
      }
      if (best == nullptr) break;
      names.push_back(best->name);
      if (50 * (rows_.size() - most_moments) <= ties) return names;
      moments = number_pairs(moments, best->values);
      parts = number_pairs(parts, best->values);
    }
    return {};
  }

  /// A column whose name says so, or without times an unused one that takes turns, or of text in
  /// blocks.
  Names by_looks(bool has_times) const {
    for (const SeriesCandidate& one : candidates_) {
      const std::int64_t parts = count_distinct(number_pairs(series_, one.values));
      const std::int64_t changes = changes_in(one.values);
      if (changes == 0 || parts * (options_.window + 1) > rows_.size()) continue;
      const bool is_in_blocks = changes < parts;
      if (one.is_named ? is_in_blocks || !one.is_input
                       : !has_times && ((one.is_text && is_in_blocks) || takes_turns(one.values))) {
        return {one.name};
      }
    }
    return {};
  }

 private:
  void read_values() {
    Names names;
    for (const SeriesCandidate& one : candidates_) names.push_back(one.name);
    std::vector<Numbering> numberings(names.size());
    std::int64_t next = 0;
    scan_columns(rows_.files(), names, options_, [&](std::size_t file, const CsvRow& row) {
      const bool is_kept = next < rows_.size() && std::cmp_equal(rows_.file_of(next), file) &&
                           (rows_.subtotals == 0 || rows_.line_of(next) == row.line);
      if (!is_kept) return;
      ++next;
      for (std::size_t i = 0; i < names.size(); ++i) {
        candidates_[i].values.push_back(numberings[i].number_of(row.cells[i]));
      }
    });
    for (SeriesCandidate& one : candidates_) one.values.resize(rows_.size());
  }

  /// Between rows that a window would join.
  std::int64_t changes_in(const RowNumbers& values) const {
    std::int64_t changes = 0;
    for (std::int64_t row = 1; row < rows_.size(); ++row) {
      const bool is_joined = series_[row] == series_[row - 1] && rows_.is_complete(row) &&
                             rows_.is_complete(row - 1) &&
                             rows_.file_of(row) == rows_.file_of(row - 1);
      changes += is_joined && values[row] != values[row - 1] ? 1 : 0;
    }
    return changes;
  }

  static bool takes_turns(const RowNumbers& values) {
    const std::int64_t count = count_distinct(values);
    for (std::int64_t row = 0; row < std::ssize(values); ++row) {
      if (values[row] != row % count) return false;
    }
    return true;
  }

  const TableRows& rows_;
  const ColumnChoice& choice_;
  const RowNumbers& series_;
  const SourceOptions& options_;
  std::vector<SeriesCandidate> candidates_;
};

}  // namespace

void require_series_named(const TableRows& rows, const ColumnChoice& choice,
                          const RowNumbers& series, const Times& times, bool has_ties,
                          const SourceOptions& options) {
  const bool says_none =
      !options.table.series.empty() && lower_case(options.table.series[0]) == "none";
  if (says_none || (!choice.series.empty() && !has_ties)) return;
  SeriesFinder finder(rows, choice, series, options);
  finder.gather(!times.values.empty(), has_ties);
  Names found = has_ties ? finder.by_ties(times) : Names{};
  if (found.empty() && choice.series.empty()) found = finder.by_looks(!times.values.empty());
  if (found.empty()) return;
  Names all = choice.series;
  all.insert(all.end(), found.begin(), found.end());
  std::ranges::transform(found, found.begin(), in_quotes);
  throw InputError(fmt::format("{} seems to hold a series for each {}, and windows would mix them.",
                               rows.path().string(), join(found, " and ")),
                   fmt::format("Pass --series {} (or the word none, if all rows are one series).",
                               shell_word(join(all, ","))));
}

}  // namespace trainer
