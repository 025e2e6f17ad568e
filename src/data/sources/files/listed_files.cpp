#include "data/sources/files/listed_files.h"

#include <algorithm>

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Where a table's relative paths start: at its own folder, or else at the one sub-folder that
/// holds the first of them. It is given relative to the table's folder.
Path folder_holding(const Path& first, const Path& table) {
  const Path beside = fs::absolute(table).parent_path();
  std::error_code unreadable;
  if (fs::exists(beside / first, unreadable)) return {};
  std::vector<Path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(beside, unreadable)) {
    if (fs::exists(entry.path() / first, unreadable)) found.push_back(entry.path().filename());
  }
  if (std::ranges::count(found, table.stem()) > 0) return table.stem();
  return found.size() == 1 ? found[0] : Path();
}

}  // namespace

void ListedFiles::begin_table(const Path& table) {
  if (table_.empty()) list_ = FileList(table.parent_path());
  table_ = table;
  folder_.reset();
}

void ListedFiles::add(std::string cell) {
  std::ranges::replace(cell, '\\', '/');
  if (!folder_) folder_ = folder_holding(cell, table_);
  list_.add((*folder_ / cell).native());
}

}  // namespace trainer
