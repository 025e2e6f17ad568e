#pragma once

#include <optional>
#include <vector>

#include "data/sources/tables/row_order.h"

namespace trainer {

/// A table's samples: every place where `length` rows follow each other. A position counts the
/// rows in the order of series and time.
class Windows {
 public:
  Windows(TableRows rows, const ColumnChoice& choice, const SourceOptions& options);

  const TableRows& rows() const { return rows_; }
  std::int64_t length() const { return length_; }
  std::int64_t count() const { return count_; }
  bool is_in_time() const { return is_in_time_; }

  std::int64_t first_position(std::int64_t index) const {
    return is_in_time_ ? starts_[index] : index;
  }
  /// The row that a sample is named by: the last one of its inputs.
  std::int64_t named_row(std::int64_t index) const;
  /// Rows by their positions.
  const RowStore& store() const { return sorted_ ? *sorted_ : rows_.store(); }

  std::vector<std::int64_t> incomplete, series_starts;  ///< As in Source.
  bool has_jumps = false;
  Names remarks;

 private:
  void find_starts(const RowOrder& order, bool keeps_incomplete);
  void interleave(const RowOrder& order);

  TableRows rows_;
  std::int64_t length_, input_rows_, count_;
  bool is_in_time_;  ///< Else each row is a sample, in the order of the files.
  std::vector<std::int32_t> order_, starts_;
  std::optional<RowStore> sorted_;
};

}  // namespace trainer
