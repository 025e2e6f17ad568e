#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/sources/tables/table_file.h"

namespace trainer {

/// A column's cells as they are written. Each costs its letters and eight bytes.
class TextColumn {
 public:
  explicit TextColumn(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::int64_t size() const { return std::ssize(starts_) - 1; }
  std::string_view operator[](std::int64_t row) const {
    return std::string_view(letters_).substr(starts_[row], starts_[row + 1] - starts_[row]);
  }

  void add(std::string_view cell) { starts_.push_back(letters_.append(cell).size()); }

 private:
  std::string name_;
  std::string letters_;
  std::vector<std::size_t> starts_{0};
};

/// A number for each row, from 0 in the order in which they first come.
using RowNumbers = std::vector<std::int32_t>;

/// Equal for rows with equal cells.
RowNumbers number_cells(const TextColumn& column);
/// NaN equals nothing.
RowNumbers number_values(const std::vector<double>& values);
/// Equal for rows that are equal in both.
RowNumbers number_pairs(const RowNumbers& first, const RowNumbers& second);
std::int64_t count_distinct(const RowNumbers& numbers);

/// Reads the files once more, and shows each row with the cells of these columns alone. A column
/// that a file lacks is empty.
void scan_columns(const std::vector<Path>& files, const Names& names, const SourceOptions& options,
                  const std::function<void(std::size_t file, const CsvRow&)>& visit);

}  // namespace trainer
