#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/csv.h"
#include "formats/csv_numbers.h"

namespace trainer {

/// A CSV file as named columns: the title above the header is passed over, and a file without a
/// header gets the names 1, 2, 3 and so on.
class TableFile {
 public:
  enum class Kind { empty, numbers, text, paths };

  /// A row that holds one of the `expected` names is surely the header.
  TableFile(const Path& path, const Names& expected);

  const Path& path() const { return path_; }
  const Names& columns() const { return columns_; }
  bool has_header() const { return has_header_; }
  bool has_column(const std::string& name) const;
  /// Refuses a name that is unknown, or that two columns have.
  std::size_t column(const std::string& name) const;
  /// What most of its first cells are.
  Kind kind_of(std::size_t column) const;

  /// Lets a column's first cells settle the decimal mark, before any is read.
  void expect_numbers_in(std::size_t column);
  /// Gives rows with a cell for each column. False at the end.
  bool next(CsvRow& row);
  /// Nothing for a missing cell. Refuses any other that is no number, by line and column.
  std::optional<float> number(const CsvRow& row, std::size_t column,
                              std::optional<double> missing_value);

 private:
  void read_head();
  std::size_t find_header(const Names& expected) const;
  void fit_to_columns(CsvRow& row) const;

  Path path_;
  CsvReader reader_;
  NumberStyle style_;
  std::vector<CsvRow> head_;
  std::size_t given_ = 0;  ///< Rows of the head that `next` has given.
  Names columns_;
  bool has_header_ = true;
};

}  // namespace trainer
