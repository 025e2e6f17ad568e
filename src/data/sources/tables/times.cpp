#include "data/sources/tables/times.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.h"
#include "formats/csv_times.h"

namespace trainer {
namespace {

using Scale = Times::Scale;

/// One way to read a column.
struct TimeReading {
  std::string format;  ///< Of dates.
  std::vector<double> values;
  std::int64_t failures = 0, first_failure = 0;
  bool is_clock = false;
};

template <class Parse>
TimeReading read_with(const TextColumn& column, std::int64_t most_failures, const Parse& parse) {
  TimeReading reading;
  for (std::int64_t row = 0; row < column.size() && reading.failures <= most_failures; ++row) {
    const std::optional<double> value = parse(column[row]);
    reading.values.push_back(value.value_or(NAN));
    if (!value && !is_missing_cell(column[row]) && reading.failures++ == 0) {
      reading.first_failure = row;
    }
  }
  return reading;
}

/// strptime takes the year 68 for 2068, and 69 for 1969.
void join_centuries(std::vector<double>& times) {
  constexpr double kYear = 365.25 * kSecondsPerDay;
  if (std::ranges::none_of(times, [](double time) { return time < 5 * kYear; })) return;
  for (double& time : times) time -= time > 70 * kYear ? 100 * kYear : 0;
}

std::vector<std::int64_t> rows_by_time(const std::vector<double>& times) {
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < std::ssize(times); ++row) {
    if (!std::isnan(times[row])) rows.push_back(row);
  }
  std::ranges::stable_sort(rows, {}, [&](std::int64_t row) { return times[row]; });
  return rows;
}

/// The longest step over the shortest. Misread dates leap.
double unevenness(const TimeReading& reading) {
  const std::vector<std::int64_t> rows = rows_by_time(reading.values);
  double shortest = INFINITY, longest = 0;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const double step = reading.values[rows[i]] - reading.values[rows[i - 1]];
    if (step > 0) shortest = std::min(shortest, step);
    longest = std::max(longest, step);
  }
  return longest / shortest;
}

class TimeReader {
 public:
  TimeReader(const TableRows& rows, const RowNumbers& series, const SourceOptions& options)
      : rows_(rows), series_(series), settings_(options.table) {}

  TimeReading read(const TextColumn& column) const {
    // A slip in a column that the job does not name must not stop it.
    const std::int64_t tolerated = settings_.time.empty() ? 1 + column.size() / 100 : 0;
    std::vector<TimeReading> all = readings_of(column, tolerated);
    const auto reach = [](const TimeReading& one) {
      return std::pair(-std::ssize(one.values), one.failures);
    };
    std::ranges::stable_sort(all, {}, reach);
    if (all[0].failures > tolerated) refuse_cell(column, all[0].first_failure);
    const auto best = reach(all[0]);
    const bool are_dates = !all[0].format.empty();
    if (!are_dates) return all[0];
    std::erase_if(all, [&](const auto& one) { return reach(one) != best || one.format.empty(); });
    return all.size() == 1 ? all[0] : settle(column, all);
  }

 private:
  std::vector<TimeReading> readings_of(const TextColumn& column, std::int64_t tolerated) const {
    constexpr std::int64_t kRowsTried = 20;
    Names formats;
    for (std::int64_t row = 0, tried = 0; row < column.size() && tried < kRowsTried; ++row) {
      const std::string_view cell = column[row];
      if (is_missing_cell(cell)) continue;
      ++tried;
      if (!settings_.time_format.empty() && parse_date(cell, settings_.time_format)) {
        formats = {settings_.time_format};
        break;
      }
      if (plain_number(cell) && !parse_integer(cell)) continue;
      for (const std::string& format : date_formats_of(cell)) {
        if (!is_among(format, formats)) formats.push_back(format);
      }
    }
    std::vector<TimeReading> all;
    for (const std::string& format : formats) {
      all.push_back(
          read_with(column, tolerated, [&](auto cell) { return parse_date(cell, format); }));
      all.back().format = format;
      if (format.find("%y") != std::string::npos) join_centuries(all.back().values);
    }
    all.push_back(read_with(column, tolerated, [](std::string_view cell) {
      const std::optional<double> number = plain_number(cell);
      return number ? number : std::optional<double>(parse_month_name(cell));
    }));
    all.push_back(read_with(column, tolerated, parse_time_of_day));
    all.back().is_clock = true;
    return all;
  }

  /// Whether all series rise, or all fall, but for a few rows.
  bool is_in_order(const TimeReading& reading) const {
    std::vector<double> last(count_distinct(series_), NAN);
    std::int64_t rises = 0, falls = 0;
    for (std::size_t row = 0; row < reading.values.size(); ++row) {
      const double time = reading.values[row];
      if (std::isnan(time)) continue;
      rises += time > last[series_[row]] ? 1 : 0;
      falls += time < last[series_[row]] ? 1 : 0;
      last[series_[row]] = time;
    }
    return std::min(rises, falls) * 100 <= rises + falls;
  }

  TimeReading settle(const TextColumn& column, std::vector<TimeReading> all) const {
    const auto is_ordered = [&](const TimeReading& one) { return is_in_order(one); };
    if (std::ranges::any_of(all, is_ordered)) std::erase_if(all, std::not_fn(is_ordered));
    const std::vector<std::int64_t> order = rows_by_time(all[0].values);
    const auto other = std::ranges::find_if(
        all, [&](const TimeReading& one) { return rows_by_time(one.values) != order; });
    if (other == all.end()) return *std::ranges::min_element(all, {}, unevenness);
    throw InputError(
        fmt::format("the dates in the column {} of {}, such as {}, can be read in two orders.",
                    in_quotes(column.name()), rows_.path().string(), in_quotes(column[order[0]])),
        fmt::format(
            "Pass --time-format {} or --time-format {}, where %d is the day and %m the month.",
            shell_word(all[0].format), shell_word(other->format)));
  }

  [[noreturn]] void refuse_cell(const TextColumn& column, std::int64_t row) const {
    throw InputError(
        fmt::format("{} in the column {} at {} cannot be read as a time.", in_quotes(column[row]),
                    in_quotes(column.name()), rows_.place_of(row)),
        "Write all of them alike, or give their form in strptime's letters, as in "
        "--time-format '%d.%m.%Y %H:%M'. With --time none, rows are taken as they come.");
  }

  const TableRows& rows_;
  const RowNumbers& series_;
  const TableSettings& settings_;
};

bool lies_within(const TimeReading& reading, double least, double most) {
  return std::ranges::none_of(reading.values,
                              [&](double value) { return value < least || value > most; });
}

/// Years, with their months and days if those follow, as seconds. Returns the columns it took.
std::size_t join_calendar(const std::vector<TextColumn>& columns, std::vector<TimeReading>& parts) {
  constexpr std::array kUnits{TimeUnit::year, TimeUnit::month, TimeUnit::day};
  std::size_t count = 0;
  while (count < std::min(kUnits.size(), parts.size()) &&
         unit_named(columns[count].name()) == kUnits[count] && lies_within(parts[count], 1, 2999)) {
    ++count;
  }
  if (count == 0) return 0;
  std::vector<double> times;
  for (std::size_t row = 0; row < parts[0].values.size(); ++row) {
    std::array date{1.0, 1.0, 1.0};
    for (std::size_t i = 0; i < count; ++i) date[i] = parts[i].values[row];
    if (std::isnan(date[0] + date[1] + date[2])) {
      times.push_back(NAN);
      continue;
    }
    const std::optional<double> time = start_of_day(
        static_cast<int>(date[0]), static_cast<int>(date[1]), static_cast<int>(date[2]));
    if (!time || date[0] != std::floor(date[0])) return 0;
    times.push_back(*time);
  }
  parts[0].values = std::move(times);
  return count;
}

/// Of one step of a column that tells the time of day. Zero for any other column.
double seconds_in(const TextColumn& column, const TimeReading& part) {
  const std::optional<TimeUnit> unit = unit_named(column.name());
  if (unit == TimeUnit::hour && lies_within(part, 0, 24)) return kSecondsPerHour;
  if (unit == TimeUnit::minute && lies_within(part, 0, 60)) return 60;
  return part.is_clock || unit == TimeUnit::second ? 1 : 0;
}

/// Ranks by `times`, and among equal ones by `finer`.
void refine(std::vector<double>& times, const std::vector<double>& finer) {
  std::map<std::pair<double, double>, double> ranks;
  for (std::size_t row = 0; row < times.size(); ++row) {
    if (!std::isnan(times[row] + finer[row])) ranks[{times[row], finer[row]}] = 0;
  }
  double rank = 0;
  for (auto& entry : ranks) entry.second = rank++;
  for (std::size_t row = 0; row < times.size(); ++row) {
    times[row] = std::isnan(times[row] + finer[row]) ? NAN : ranks[{times[row], finer[row]}];
  }
}

/// Turns Unix times into seconds. False if they are other numbers.
bool take_as_unix_times(std::vector<double>& times) {
  const auto first = std::ranges::find_if(times, [](double time) { return !std::isnan(time); });
  const double ticks = first == times.end() ? 0 : unix_ticks_of(*first);
  if (ticks == 0) return false;
  for (double& time : times) time /= ticks;
  return true;
}

}  // namespace

std::optional<TimeUnit> unit_named(const std::string& name) {
  using enum TimeUnit;
  static const std::map<std::string, TimeUnit> kUnits{
      {"year", year}, {"yr", year},   {"quarter", quarter}, {"month", month},  {"mnth", month},
      {"mo", month},  {"week", week}, {"day", day},         {"dy", day},       {"doy", day},
      {"hour", hour}, {"hr", hour},   {"minute", minute},   {"second", second}};
  // HR is a heart rate.
  const auto unit = kUnits.find(name == "HR" ? "" : lower_case(name));
  return unit == kUnits.end() ? std::nullopt : std::optional(unit->second);
}

double unix_ticks_of(double number) {
  for (const double ticks : {1.0, 1e3, 1e6, 1e9}) {
    if (number >= 1e8 * ticks && number < 4.1e9 * ticks) return ticks;
  }
  return 0;
}

std::optional<double> plain_number(std::string_view cell) { return NumberStyle(',').parse(cell); }

Times read_times(const TableRows& rows, const RowNumbers& series, const SourceOptions& options) {
  const std::vector<TextColumn>& columns = rows.time_columns();
  if (columns.empty()) return {};
  const TimeReader reader(rows, series, options);
  std::vector<TimeReading> parts;
  parts.reserve(columns.size());
  for (const TextColumn& column : columns) parts.push_back(reader.read(column));

  const std::string& format = parts[0].format;
  std::size_t taken = format.empty() ? join_calendar(columns, parts) : 1;
  if (taken == 0 && take_as_unix_times(parts[0].values)) taken = 1;
  const bool lacks_year = !format.empty() && lower_case(format).find("%y") == std::string::npos;
  Times times{std::move(parts[0].values), taken > 0 ? Scale::seconds : Scale::numbers,
              !options.table.time.empty() || (taken > 0 && !lacks_year)};
  const bool has_days = !format.empty() || taken == 3;
  for (std::size_t i = std::max<std::size_t>(taken, 1); i < parts.size(); ++i) {
    const double seconds = seconds_in(columns[i], parts[i]);
    if (seconds == 0 || !has_days || times.scale != Scale::seconds) {
      refine(times.values, parts[i].values);
      times.scale = Scale::ranks;
      continue;
    }
    for (std::size_t row = 0; row < times.values.size(); ++row) {
      times.values[row] += seconds * parts[i].values[row];
    }
  }
  return times;
}

}  // namespace trainer
