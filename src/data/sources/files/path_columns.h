#pragma once

// Patterns whose fields are a table's columns, as in train_images/{id_code}.png.

#include "data/sources/files/file_tree.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/tables/table_file.h"

namespace trainer {

/// Gives the table a column of paths for each pattern that the job names.
void add_path_columns(TableFile& table, const SourceOptions& options);

/// Whether one of the job's patterns takes a field from that column.
bool is_field_of_patterns(const std::string& column, const SourceOptions& options);

/// Finds files by the values of a pattern's fields.
class FileIndex {
 public:
  FileIndex(const PathPattern& pattern, const FileList& files);

  Names find(const PathPattern::Values& values) const;

 private:
  FileList files_;
  std::vector<KeyedFile> keys_;
};

}  // namespace trainer
