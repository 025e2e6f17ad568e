#pragma once

// The series that a job and its files mark out.

#include "data/sources/tables/times.h"

namespace trainer {

/// Those of --series. Without it, each stretch of a --split-by group, or else each file.
RowNumbers known_series(const TableRows& rows, const SourceOptions& options);

/// Whether the files hold the same span of time, as those of several stations do.
bool files_overlap(const TableRows& rows, const Times& times);

}  // namespace trainer
