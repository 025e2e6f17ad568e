#pragma once

// Finds the column of a table that names files, and the pattern that leads to them.

#include "data/sources/files/file_tree.h"
#include "data/sources/tables/table_file.h"

namespace trainer {

/// A line of flags for each table at the top of `tree`, or of a part in it, that lists its files.
Names propose_tables(const FileTree& tree, const SourceOptions& options);

/// Refuses a table that cannot fill the model's input, but holds the ids of files that could.
void refuse_ids_as_inputs(const TableFile& table, const SourceOptions& options);

}  // namespace trainer
