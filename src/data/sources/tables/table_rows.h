#pragma once

#include <unordered_map>
#include <vector>

#include "data/sources/classes.h"
#include "data/sources/files/listed_files.h"
#include "data/sources/tables/row_store.h"
#include "data/sources/tables/table_columns.h"
#include "data/sources/tables/text_column.h"

namespace trainer {

/// The chosen columns of one or more tables, parsed, in the order of the files. A row with a
/// missing cell keeps its place for windows and for prediction, and is else left out.
class TableRows {
 public:
  /// Where one group's cells went.
  struct Field {
    ColumnGroup group;
    std::size_t offset = 0;  ///< Of its numbers, or its label, in a stored row.
    Numbering labels;
    ListedFiles files;
  };

  TableRows(const ColumnChoice& choice, const SourceOptions& options);
  void read(TableFile& table, const SourceOptions& options);

  const std::vector<Field>& fields() const { return fields_; }
  const RowStore& store() const { return store_; }
  std::int64_t size() const { return store_.size(); }
  const Path& path() const { return files_.front(); }
  const std::vector<Path>& files() const { return files_; }

  bool is_complete(std::int64_t row) const { return is_complete_[row]; }
  std::int32_t file_of(std::int64_t row) const;
  std::uint32_t line_of(std::int64_t row) const;
  /// Such as "sales.csv:17".
  std::string place_of(std::int64_t row) const;
  bool are_equal(std::int64_t first, std::int64_t second) const;

  const std::vector<TextColumn>& series_columns() const { return series_; }
  const std::vector<TextColumn>& time_columns() const { return time_; }
  /// Of --split-by, or none. It has no name where it holds the names of the files.
  const std::vector<TextColumn>& group_column() const { return group_; }

  std::int64_t missing_cells = 0, incomplete_rows = 0, subtotals = 0;
  Names skipped;  ///< The causes, under --skip-bad-samples.

 private:
  /// How one value of a stored row is made.
  struct Cell {
    std::size_t field, column;
    std::unordered_map<std::string, float> categories;
    std::string advice;        ///< For a cell that is no number.
    bool keeps_na = false;     ///< "NA" is one of its labels.
    double sum = 0, part = 0;  ///< Over the file, and since its last subtotal.
  };

  /// Where a TextColumn's cells come from.
  struct Text {
    TextColumn* to;
    std::optional<std::size_t> column;
    std::string otherwise;
  };

  std::vector<Text> texts_in(const TableFile& table, const SourceOptions& options);
  std::vector<Cell> cells_in(TableFile& table, const SourceOptions& options);
  std::optional<float> category(const Cell& cell, const CsvRow& row, const SourceOptions& options);
  /// Fills `row_`. Returns how many cells are missing.
  std::int64_t parse(TableFile& table, const CsvRow& row, const SourceOptions& options);
  bool is_subtotal(const CsvRow& row);
  void keep(const CsvRow& row, bool is_complete);

  std::vector<Field> fields_;
  std::vector<float> row_;  ///< Its last value holds the bits of its line number.
  RowStore store_;
  bool keeps_incomplete_;
  std::vector<bool> is_complete_;
  std::vector<Path> files_;
  std::vector<std::int64_t> file_starts_;
  std::vector<TextColumn> series_, time_, group_;

  // Of the file that is being read.
  std::vector<Cell> cells_;
  std::vector<Text> texts_;
};

}  // namespace trainer
