#pragma once

#include <vector>

#include "data/sources/source.h"
#include "data/sources/tables/table_file.h"

namespace trainer {

/// The columns that make one array.
struct ColumnGroup {
  enum class Role { input, target, weight };

  Role role;
  Content content;
  Names columns;
  std::string name;
};

/// Inputs, then targets, then weights: those that the options name, or else the evident ones.
std::vector<ColumnGroup> choose_columns(const TableFile& table, const SourceOptions& options);

}  // namespace trainer
