#include "data/sources/tables/time_columns.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "data/sources/file_list.h"
#include "data/sources/names.h"
#include "data/sources/tables/times.h"
#include "formats/csv_times.h"

namespace trainer {
namespace {

const Names kWordsForTime{"date", "datetime", "timestamp", "time", "unix", "unixtime"};
const Names kNamesOfTime{"t", "ts", "ds", "dt", "step", "timestep", "period", "cycle", "epoch"};

/// Finds the columns of time among a table's first rows.
class TimeFinder {
 public:
  TimeFinder(const TableFile& table, const Names& targets, const SourceOptions& options)
      : table_(table), options_(options) {
    for (std::size_t i = 0; i < table.columns().size(); ++i) {
      const std::string& name = table.columns()[i];
      if (!is_among(name, targets) && table.is_unique(name)) free_.push_back(i);
    }
  }

  Names find() const {
    if (const std::optional<std::size_t> date = likeliest_date()) return with_clock(*date);
    Names parts = calendar_parts(TimeUnit::year);
    if (parts.size() > 1) return parts;
    for (const std::size_t i : free_) {
      const bool counts = is_plain_name_of_time(name(i)) && !unit_named(name(i)) && is_numbers(i);
      if (counts && turns_in(i) == 0) return {name(i)};
      if (is_clock(i) || (counts && parts.empty())) parts.push_back(name(i));
    }
    for (const std::size_t i : free_) {
      if (parts.empty() && is_falling_text(i)) parts = {name(i)};
    }
    return parts;
  }

 private:
  const std::string& name(std::size_t column) const { return table_.columns()[column]; }
  bool is_numbers(std::size_t column) const {
    return table_.kind_of(column) == TableFile::Kind::numbers;
  }

  template <class Test>
  bool mostly(std::size_t column, const Test& test) const {
    constexpr int kEnough = 50;
    int filled = 0, passed = 0;
    for (const CsvRow& row : table_.head()) {
      if (filled == kEnough || is_missing_cell(row.cells[column])) continue;
      ++filled;
      passed += test(row.cells[column]) ? 1 : 0;
    }
    return filled > 0 && 10 * passed >= 9 * filled;
  }

  bool holds_clock(std::size_t column) const {
    return mostly(column, [](const auto& cell) { return parse_time_of_day(cell).has_value(); });
  }
  bool is_clock(std::size_t column) const {
    return is_name_of_time(name(column)) && holds_clock(column);
  }

  bool is_date(std::size_t column) const {
    const bool has_name = is_name_of_time(name(column));
    if (!has_name && is_numbers(column)) {
      if (table_.head().front().cells[column].size() != 8) return false;
      return mostly(column, [](const std::string& cell) {
        return cell.size() == 8 && parse_integer(cell) && !date_formats_of(cell).empty();
      });
    }
    return mostly(column, [&](const std::string& cell) {
      if (!options_.table.time_format.empty() && parse_date(cell, options_.table.time_format)) {
        return true;
      }
      if (NumberStyle::could_be_number(cell) && !parse_integer(cell)) {
        return has_name && unix_ticks_of(plain_number(cell).value_or(0)) > 0;
      }
      return !date_formats_of(cell).empty() ||
             (has_name && unix_ticks_of(static_cast<double>(parse_integer(cell).value_or(0))) > 0);
    });
  }

  /// How often its first rows run against their main direction. A constant column counts as worst.
  std::int64_t turns_in(std::size_t column) const {
    Names formats = date_formats_of(table_.head().front().cells[column]);
    formats.emplace_back();
    std::int64_t fewest = std::ssize(table_.head());
    for (const std::string& format : formats) {
      std::int64_t rises = 0, falls = 0;
      double last = NAN;
      for (const CsvRow& row : table_.head()) {
        const std::string& cell = row.cells[column];
        const double time =
            (format.empty() ? plain_number(cell) : parse_date(cell, format)).value_or(last);
        rises += time > last ? 1 : 0;
        falls += time < last ? 1 : 0;
        last = time;
      }
      if (rises + falls > 0) fewest = std::min({fewest, rises, falls});
    }
    return fewest;
  }

  /// Dates in a form that is not known, such as "31 janv. 2024", whose numbers mostly fall.
  bool is_falling_text(std::size_t column) const {
    const auto has_digit = [](const std::string& cell) {
      return cell.find_first_of("0123456789") != std::string::npos;
    };
    if (!is_plain_name_of_time(name(column)) || is_numbers(column) || !mostly(column, has_digit)) {
      return false;
    }
    std::int64_t rises = 0, falls = 0;
    for (std::size_t row = 1; row < table_.head().size(); ++row) {
      const std::string& before = table_.head()[row - 1].cells[column];
      const std::string& cell = table_.head()[row].cells[column];
      rises += precedes_naturally(before, cell) ? 1 : 0;
      falls += precedes_naturally(cell, before) ? 1 : 0;
    }
    return falls > 3 * (rises + 1);
  }

  /// The one that the rows follow best. Others are such as a date of delivery.
  std::optional<std::size_t> likeliest_date() const {
    std::multimap<std::int64_t, std::size_t> by_turns;
    for (const std::size_t i : free_) {
      if (is_date(i)) by_turns.emplace(turns_in(i), i);
    }
    if (by_turns.empty()) return std::nullopt;
    return by_turns.begin()->second;
  }

  Names with_clock(std::size_t date) const {
    Names names{name(date)};
    const auto lacks_clock = [](const std::string& cell) {
      return cell.find(':') == std::string::npos && plain_number(cell).value_or(0) < 1e8;
    };
    if (!mostly(date, lacks_clock)) return names;
    for (const std::size_t i : free_) {
      if (is_clock(i) || (i == date + 1 && holds_clock(i))) return {name(date), name(i)};
    }
    std::ranges::copy(calendar_parts(TimeUnit::hour), std::back_inserter(names));
    return names;
  }

  Names calendar_parts(TimeUnit coarsest) const {
    std::map<TimeUnit, std::string> parts;
    for (const std::size_t i : free_) {
      const std::optional<TimeUnit> unit = unit_named(name(i));
      if (!unit || *unit < coarsest) continue;
      const auto is_month = [](const auto& cell) { return parse_month_name(cell).has_value(); };
      if (is_numbers(i) || (*unit == TimeUnit::month && mostly(i, is_month))) {
        parts[*unit] = name(i);
      }
    }
    if (parts.contains(TimeUnit::month) || parts.contains(TimeUnit::week)) {
      parts.erase(TimeUnit::quarter);
    }
    if (parts.contains(TimeUnit::month) && parts.contains(TimeUnit::day)) {
      parts.erase(TimeUnit::week);
    }
    if (parts.contains(TimeUnit::week)) parts.erase(TimeUnit::month);
    if (!parts.contains(TimeUnit::year)) parts.erase(TimeUnit::quarter);
    Names names;
    for (const auto& [unit, part] : parts) names.push_back(part);
    return names;
  }

  const TableFile& table_;
  const SourceOptions& options_;
  std::vector<std::size_t> free_;
};

/// Whether --time or --series says "none", and means no column of that name.
bool names_no_column(const Names& names, const TableFile& table) {
  return names.size() == 1 && lower_case(names[0]) == "none" && !table.has_column(names[0]);
}

}  // namespace

bool is_name_of_time(const std::string& name) {
  static const Names kOfCalendar{"weekday", "dow", "dayofweek", "season", "holiday", "weekend"};
  const auto says_time = [](const std::string& word) {
    return is_among(word, kWordsForTime) || is_among(word, kOfCalendar) || unit_named(word);
  };
  return is_among(lower_case(name), kNamesOfTime) || std::ranges::any_of(words_of(name), says_time);
}

bool is_plain_name_of_time(const std::string& name) {
  static const Names kBeside{"s",    "sec", "seconds", "ms",   "h",     "min", "(s)", "[s]",
                             "(ms)", "idx", "index",   "step", "stamp", "id",  "utc", "local"};
  Names words = words_of(name);
  std::erase_if(words, [](const std::string& word) { return is_among(word, kBeside); });
  const auto says_time = [](const std::string& word) { return is_among(word, kWordsForTime); };
  return name.empty() || is_among(lower_case(name), kNamesOfTime) || unit_named(name) ||
         (!words.empty() && std::ranges::all_of(words, says_time));
}

Names choose_time_columns(const TableFile& table, const Names& targets,
                          const SourceOptions& options) {
  Names names = options.table.time;
  if (names_no_column(names, table)) return {};
  // The setting may be the model's, and new data may do without the column.
  const auto is_here = [&](const std::string& name) { return table.has_column(name); };
  if (options.purpose == Purpose::testing && !std::ranges::all_of(names, is_here)) names.clear();
  for (std::string& name : names) name = table.exact_name(name);
  if (!names.empty() || options.window == 0 || table.head().empty()) return names;
  return TimeFinder(table, targets, options).find();
}

Names choose_series_columns(const TableFile& table, const SourceOptions& options) {
  Names names;
  if (names_no_column(options.table.series, table)) return names;
  for (const std::string& name : options.table.series) {
    if (name == "file" && !table.has_column(name)) {
      names.push_back(name);
    } else if (options.purpose != Purpose::testing || table.has_column(name)) {
      names.push_back(table.exact_name(name));
    }
  }
  return names;
}

}  // namespace trainer
