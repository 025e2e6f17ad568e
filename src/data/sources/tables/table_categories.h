#pragma once

// Columns of text as numbers: categories for inputs, and tags for targets.

#include <vector>

#include "data/sources/tables/table_file.h"

namespace trainer {

/// For those of `inputs` that hold categories, in their order: the model's, or else all that the
/// files have. Refuses text that is more likely something else. `table` is the first of the files.
std::vector<Categories> find_categories(const TableFile& table, const std::vector<Path>& files,
                                        const Names& inputs, const SourceOptions& options);

/// Whether "NA" is a value among these, like North America among EU and AS, and no missing cell.
bool is_na_a_code(const Names& values);

struct Tags {
  Names labels;
  std::vector<std::vector<std::int32_t>> of_cells;  ///< The places of each cell's labels.
};

/// Splits a column's distinct cells into the output's labels. `subject` names the column.
Tags split_tags(const Names& cells, const LabelSet& wanted, const std::string& subject);

}  // namespace trainer
