#pragma once

#include <vector>

#include "data/sources/classes.h"
#include "data/sources/files/listed_files.h"
#include "data/sources/tables/row_store.h"
#include "data/sources/tables/table_columns.h"

namespace trainer {

/// The chosen columns of one or more CSV files, parsed. Rows with a missing cell are left out.
class TableRows {
 public:
  /// Where one group's cells went.
  struct Field {
    ColumnGroup group;
    std::size_t offset = 0;  ///< Of its numbers, or its label, in a stored row.
    Numbering labels;
    ListedFiles files;
  };

  /// Rows that follow each other without a gap, in one file and one group of --split-by.
  struct Run {
    std::int64_t first = 0, size = 0;
    std::size_t file = 0;
    std::int32_t group = 0;
  };

  TableRows(const std::vector<ColumnGroup>& groups, const SourceOptions& options);
  void read(TableFile& table, const SourceOptions& options);

  const std::vector<Field>& fields() const { return fields_; }
  const std::vector<Run>& runs() const { return runs_; }
  const RowStore& store() const { return store_; }
  bool has_groups() const { return !groups_.names().empty(); }
  /// Such as "sales.csv:17".
  std::string place_of(std::int64_t row) const;

  std::int64_t missing_cells = 0, incomplete_rows = 0;

 private:
  using Columns = std::vector<std::vector<std::size_t>>;

  /// False if a cell is missing.
  bool parse_numbers(TableFile& table, const CsvRow& row, const Columns& columns,
                     const SourceOptions& options);
  void keep(const CsvRow& row, const Columns& columns);

  std::vector<Field> fields_;
  std::vector<float> row_;  ///< Its last value holds the bits of its line number.
  RowStore store_;
  std::vector<Run> runs_;
  std::vector<Path> files_;
  Numbering groups_;
};

}  // namespace trainer
