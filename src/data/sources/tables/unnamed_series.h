#pragma once

#include "data/sources/tables/times.h"

namespace trainer {

/// Refuses rows whose windows would mix series that a column tells apart, and names that column.
/// `series` are those that are known. `has_ties` says that many rows of one share their times.
void require_series_named(const TableRows& rows, const ColumnChoice& choice,
                          const RowNumbers& series, const Times& times, bool has_ties,
                          const SourceOptions& options);

}  // namespace trainer
