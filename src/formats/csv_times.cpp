#include "formats/csv_times.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>

namespace trainer {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

/// Whether all of the text has that format.
bool scan_time(const std::string& text, const char* format, std::tm& fields) {
  fields = {.tm_mday = 1, .tm_year = 100};  // A leap year, for dates without one.
  const char* end = strptime(text.c_str(), format, &fields);
  return end != nullptr && *end == '\0';
}

std::string with_slashes(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    const bool separates = std::string_view("-/., ").find(letter) != std::string_view::npos;
    if (!separates) plain += letter;
    if (separates && !plain.empty() && plain.back() != '/') plain += '/';
  }
  if (plain.ends_with('/')) plain.pop_back();
  return plain;
}

std::optional<double> seconds_of(std::tm fields) {
  const auto day = start_of_day(fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday);
  if (!day) return std::nullopt;
  return *day + static_cast<double>(fields.tm_hour * 3600 + fields.tm_min * 60 + fields.tm_sec -
                                    fields.tm_gmtoff);
}

/// strptime has no quarters and no ISO weeks. They are read as %m after a Q and %j after a W.
std::optional<double> parse_day(std::string_view text, const std::string& format) {
  std::string day = with_slashes(text);
  if (const std::size_t end = day.find('/');
      end != std::string::npos && day[0] > '9' && is_weekday_name(day.substr(0, end))) {
    day.erase(0, end + 1);
  }
  std::tm fields{};
  if (!scan_time(day, format.c_str(), fields)) return std::nullopt;
  if (format.find("Q%m") != std::string::npos) fields.tm_mon *= 3;
  if (format.find("W%j") == std::string::npos) return seconds_of(fields);
  using namespace std::chrono;
  const sys_days fourth = year(fields.tm_year + 1900) / January / 4;
  const sys_days monday = fourth - (weekday(fourth) - Monday) + weeks(fields.tm_yday);
  return static_cast<double>(monday.time_since_epoch().count()) * kSecondsPerDay;
}

}  // namespace

std::optional<double> start_of_day(int year, int month, int day) {
  if (year < 1000 || year > 2999 || month < 1 || month > 12 || day < 1 || day > 31) {
    return std::nullopt;
  }
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) *
         kSecondsPerDay;
}

std::optional<double> parse_time_of_day(std::string_view cell) {
  if (cell == "24:00" || cell == "24:00:00") return kSecondsPerDay;
  std::string text(cell);
  double fraction = 0;
  if (const std::size_t mark = text.find_first_of(".,"); mark != std::string::npos) {
    const std::size_t length = text.find_first_not_of(kDecimalDigits, mark + 1) - mark;
    fraction = parse_number("0." + text.substr(mark + 1, length - 1)).value_or(0);
    text.erase(mark, length);
  }
  constexpr std::array kFormats{"%T",       "%R",    "%T %z", "%R %z",         "%I:%M:%S %p",
                                "%I:%M %p", "%T %Z", "%R %Z", "%I:%M:%S %p %z"};
  std::tm fields{};
  for (const char* format : kFormats) {
    if (!scan_time(text, format, fields)) continue;
    return fraction + static_cast<double>(fields.tm_hour * 3600 + fields.tm_min * 60 +
                                          fields.tm_sec - fields.tm_gmtoff);
  }
  return std::nullopt;
}

std::optional<double> parse_date(std::string_view cell, const std::string& format) {
  if (format.find("%H") != std::string::npos || format.find("%I") != std::string::npos ||
      format.find("%T") != std::string::npos || format.find("%R") != std::string::npos) {
    std::tm fields{};
    return scan_time(std::string(cell), format.c_str(), fields) ? seconds_of(fields) : std::nullopt;
  }
  const std::size_t colon = cell.find(':');
  if (colon == std::string_view::npos) return parse_day(cell, with_slashes(format));
  const std::size_t gap = cell.substr(0, colon).find_last_not_of(kDecimalDigits);
  if (gap == std::string_view::npos) return std::nullopt;
  const std::optional<double> day = parse_day(cell.substr(0, gap), with_slashes(format));
  const std::optional<double> time = day ? parse_time_of_day(cell.substr(gap + 1)) : std::nullopt;
  if (!day || !time) return std::nullopt;
  return *day + *time;
}

Names date_formats_of(std::string_view cell) {
  static const Names kFormats{
      "%Y/%m/%d",      "%d/%m/%Y",       "%m/%d/%Y",       "%d/%m/%y",
      "%m/%d/%y",      "%y/%m/%d",       "%d/%b/%Y",       "%d/%b/%y",
      "%b/%d/%Y",      "%b/%d/%y",       "%Y/%b/%d",       "%d%b%Y",
      "%Y/%m",         "%m/%Y",          "%b/%Y",          "%b/%y",
      "%b/%d",         "%Y/%b",          "%YM%m",          "%YQ%m",
      "%Y/Q%m",        "Q%m/%Y",         "%Y/W%j",         "%YW%j",
      "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%a %b %d %T %Y", "%a %b %d %T %z %Y"};
  constexpr std::size_t kLongest = 64;
  Names formats;
  if (cell.size() > kLongest) return formats;
  // strptime takes fields of any length, which would make dates of most numbers.
  const std::size_t digits = std::min(cell.find_first_not_of(kDecimalDigits), cell.size());
  Names candidates = digits == cell.size() ? Names{} : kFormats;
  if (digits == 6) candidates = {"%Y%m"};
  if (digits == 8) candidates.emplace_back("%Y%m%d");
  if (digits == 14) candidates = {"%Y%m%d%H%M%S"};
  for (const std::string& format : candidates) {
    if (parse_date(cell, format)) formats.push_back(format);
  }
  return formats;
}

std::optional<int> parse_month_name(std::string_view cell) {
  std::tm fields{};
  if (!scan_time(std::string(cell), "%b", fields)) return std::nullopt;
  return fields.tm_mon + 1;
}

bool is_weekday_name(std::string_view cell) {
  std::tm fields{};
  return scan_time(std::string(cell), "%a", fields);
}

}  // namespace trainer
