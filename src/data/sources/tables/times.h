#pragma once

// The times that a table's columns give to its rows.

#include <optional>
#include <vector>

#include "data/sources/tables/table_rows.h"

namespace trainer {

enum class TimeUnit { year, quarter, month, week, day, hour, minute, second };

/// Of a column with a name such as "Year" or "hr".
std::optional<TimeUnit> unit_named(const std::string& name);

/// How many of them make a second, if a number could be a Unix time from 1973 to 2100. Else zero.
double unix_ticks_of(double number);

/// With either decimal mark.
std::optional<double> plain_number(std::string_view cell);

struct Times {
  enum class Scale {
    seconds,  ///< Since 1970.
    numbers,
    ranks,  ///< Their differences mean nothing.
  };
  std::vector<double> values;  ///< NaN where a row has none. Empty without a column of time.
  Scale scale = Scale::numbers;
  /// Else the column may go round, like the hour, or hold measurements.
  bool are_certain = false;
};

/// Dates that could have the day or the month first are settled by their order within `series`.
Times read_times(const TableRows& rows, const RowNumbers& series, const SourceOptions& options);

}  // namespace trainer
