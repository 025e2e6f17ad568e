#pragma once

#include <deque>
#include <optional>
#include <string>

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
  /// What most of its first cells are. To be asked before any row is read.
  Kind kind_of(std::size_t column) const;

  /// Lets a column's first cells settle the decimal mark, before any is read.
  void expect_numbers_in(std::size_t column);
  /// Gives rows with a cell for each column, but not a last one of totals. False at the end.
  bool next(CsvRow& row);
  bool had_totals() const { return had_totals_; }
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
  std::deque<CsvRow> head_;  ///< Rows that have been read ahead.
  Names columns_;
  bool has_header_ = true;
  bool had_totals_ = false;
};

}  // namespace trainer
