#pragma once

#include <vector>

#include "data/sources/tables/table_file.h"

namespace trainer {

/// The columns that make one array.
struct ColumnGroup {
  enum class Role { input, target, weight };

  Role role;
  Content content;
  Names columns;
  std::string name;
  std::vector<Categories> categories;  ///< Of the input columns that hold text.
  LabelSet tags;                       ///< Of a target whose cells may name several labels.
};

struct ColumnChoice {
  std::vector<ColumnGroup> groups;  ///< Inputs, then targets, then weights.
  Names series, time;
  Names targets;  ///< Also where a model predicts, as far as they are known.
};

/// Those that the options name, or else the evident ones. `table` is the first of the files.
ColumnChoice choose_columns(const TableFile& table, const std::vector<Path>& files,
                            const SourceOptions& options);

/// For a job without --inputs: the columns of `numbers` that are fit to learn from. Refuses where
/// the model is as wide as if it took a row's id or a column of text, and a copy of a target.
Names default_inputs(const TableFile& table, Names numbers, const ColumnChoice& chosen,
                     const SourceOptions& options);

/// How many numbers the model takes from each row. Zero where that is open.
std::int64_t model_width(const SourceOptions& options);

}  // namespace trainer
