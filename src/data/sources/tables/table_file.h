#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>

#include "data/sources/source.h"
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
  /// A name may differ in letter case, unless another column has it exactly.
  bool has_column(const std::string& name) const { return !matches(name).empty(); }
  bool is_unique(const std::string& name) const { return matches(name).size() == 1; }
  std::optional<std::size_t> find_column(const std::string& name) const;
  /// Refuses a name that is unknown, or that two columns have.
  std::size_t column(const std::string& name) const;
  /// The name as the file has it.
  const std::string& exact_name(const std::string& name) const { return columns_[column(name)]; }
  /// The first rows. To be asked before any row is read.
  const std::deque<CsvRow>& head() const { return head_; }
  /// What most of its first cells are. To be asked before any row is read.
  Kind kind_of(std::size_t column) const;

  using CellMaker = std::function<std::string(const CsvRow&)>;
  /// A column of paths, which are made of each row's own cells. Before any row is read.
  void add_column(const std::string& name, const CellMaker& make);

  /// Has the columns that name folders of DICOM slices count as paths. Before any row is read.
  void find_dicom_series();

  /// Lets a column's first cells settle the decimal mark, before any is read.
  void expect_numbers_in(std::size_t column);
  /// Gives rows with a cell for each column, but not the last ones of totals. False at the end.
  bool next(CsvRow& row);
  bool had_totals() const { return had_totals_; }
  /// Nothing for a missing cell. Refuses any other that is no number, by line and column, with
  /// `advice` added to the remedy.
  std::optional<float> number(const CsvRow& row, std::size_t column,
                              std::optional<double> missing_value, const std::string& advice);

 private:
  using Places = std::vector<std::size_t>;

  const Places& matches(const std::string& name) const;
  bool is_comment(const CsvRow& row) const;
  bool read_row(CsvRow& row);
  std::vector<CsvRow> read_head();
  void read_header(const std::vector<CsvRow>& comments, const Names& expected);
  void index_columns();
  bool take(CsvRow& row);
  void fit_to_columns(CsvRow& row) const;

  Path path_;
  CsvReader reader_;
  NumberStyle style_;
  std::deque<CsvRow> head_;  ///< Rows that have been read ahead.
  Names columns_;
  std::vector<CellMaker> added_;  ///< Of the last columns.
  Places of_series_;
  bool has_header_ = true;
  /// By their names, and by those in lower case.
  std::unordered_map<std::string, Places> exact_, folded_;
  bool had_totals_ = false;
  bool has_total_as_data_ = false;
};

/// The one way to open a job's table, however often it is read.
TableFile open_table(const Path& path, const SourceOptions& options);

}  // namespace trainer
