#pragma once

#include <optional>
#include <string>

#include "data/sources/files/file_entries.h"

namespace trainer {

/// The files that a column of one or more tables names.
class ListedFiles {
 public:
  /// Between the masks of one sample, where a pattern has found several.
  static constexpr std::string_view kSeparator = "\n";

  /// The cells that follow are from this table.
  void begin_table(const Path& table, const std::string& column, bool is_input, Purpose purpose);
  void add(std::string cell);
  /// Keeps the place of a row that names no file.
  void add_nothing() { list_.add(""); }

  const FileList& list() const { return list_; }

 private:
  void choose_folder(const Path& first);

  FileList list_{Path()};
  Path table_;
  std::string column_;
  bool is_input_ = true;
  Purpose purpose_ = Purpose::training;
  std::optional<Path> folder_;  ///< Where the table's relative paths start.
  Names other_folders_;         ///< Where those that are not there may be.
};

/// Of a `ListedFiles::list`, or a selection from it.
ArrayEntry listed_entry(const std::string& name, const FileList& cells, const FileUse& use,
                        const FileList& leaders);

}  // namespace trainer
