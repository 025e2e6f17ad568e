#pragma once

#include <optional>
#include <string>

#include "data/sources/file_list.h"

namespace trainer {

/// The files that a column of one or more tables names.
class ListedFiles {
 public:
  /// The cells that follow are from this table.
  void begin_table(const Path& table);
  void add(std::string cell);
  /// Keeps the place of a row that names no file.
  void add_nothing() { list_.add(""); }

  const FileList& list() const { return list_; }

 private:
  FileList list_{Path()};
  Path table_;
  std::optional<Path> folder_;  ///< Where the table's relative paths start.
};

}  // namespace trainer
