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

}  // namespace trainer
