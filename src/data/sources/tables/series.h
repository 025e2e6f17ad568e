#pragma once

// The series that a job and its files mark out, and those that they leave unnamed.

#include "data/sources/tables/times.h"

namespace trainer {

/// Those of --series. Without it, each stretch of a --split-by group, or else each file.
RowNumbers known_series(const TableRows& rows, const SourceOptions& options);

/// Whether the files hold the same span of time, as those of several stations do.
bool files_overlap(const TableRows& rows, const Times& times);

/// Refuses rows whose windows would mix series that a column tells apart, and names that column.
/// `series` are those that are known. `has_ties` says that many rows of one share their times.
void require_series_named(const TableRows& rows, const ColumnChoice& choice,
                          const RowNumbers& series, const Times& times, bool has_ties,
                          const SourceOptions& options);

}  // namespace trainer
