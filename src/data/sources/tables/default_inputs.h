#pragma once

#include "data/sources/tables/table_columns.h"

namespace trainer {

/// For a job without --inputs: the columns of `numbers` that are fit to learn from. Refuses where
/// the model is as wide as if it took a row's id or a column of text, and a copy of a target.
Names default_inputs(const TableFile& table, Names numbers, const ColumnChoice& chosen,
                     const SourceOptions& options);

/// How many numbers the model takes from each row. Zero where that is open.
std::int64_t model_width(const SourceOptions& options);

}  // namespace trainer
