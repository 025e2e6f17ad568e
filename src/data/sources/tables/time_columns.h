#pragma once

// Which of a table's columns say when a row is, and which series it belongs to.

#include "data/sources/tables/table_file.h"

namespace trainer {

/// Such as "order_date", "timestamp", "month" or "weekday".
bool is_name_of_time(const std::string& name);
/// Such as "Date" or "time_s", but not "delivery_date" or "time_left".
bool is_plain_name_of_time(const std::string& name);

/// Those of --time, or else for windows the evident ones, from the coarsest to the finest.
Names choose_time_columns(const TableFile& table, const Names& targets,
                          const SourceOptions& options);

/// Those of --series. "file" stands for the file's name, unless a column is called so.
Names choose_series_columns(const TableFile& table, const SourceOptions& options);

}  // namespace trainer
