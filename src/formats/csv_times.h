#pragma once

// Dates and times of day as tables spell them. Times are seconds since 1970, in UTC where the cell
// names its zone.

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace trainer {

inline constexpr double kSecondsPerHour = 3600, kSecondsPerDay = 86400;

/// The formats in which a cell is a date. 01/02/2024 has two.
Names date_formats_of(std::string_view cell);

/// `format` is strptime's, but any of "-/., " separates like any other. A weekday may come before
/// the date, and a time of day with a zone after it.
std::optional<double> parse_date(std::string_view cell, const std::string& format);

/// Such as 17:30, 5:30:15.25 PM or 17:30+01:00, in seconds since midnight.
std::optional<double> parse_time_of_day(std::string_view cell);

/// From 1 for "Jan" or "January".
std::optional<int> parse_month_name(std::string_view cell);
bool is_weekday_name(std::string_view cell);

/// Nothing for a day that the calendar lacks.
std::optional<double> start_of_day(int year, int month, int day);

}  // namespace trainer
