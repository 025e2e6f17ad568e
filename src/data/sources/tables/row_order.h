#pragma once

// Puts a table's rows in order: series by series, and each by its time.

#include <vector>

#include "data/sources/tables/table_rows.h"

namespace trainer {

struct RowOrder {
  /// How a row follows the one before it. A window needs `next` throughout.
  enum class Link : std::uint8_t {
    next,
    jump,    ///< Rows are missing in between.
    cut,     ///< Another file, or another group of --split-by.
    series,  ///< It is the first of its series.
  };
  std::vector<std::int32_t> rows;
  std::vector<Link> links;
  std::vector<double> times;  ///< By the row's number. Empty if no column tells the time.
  Names remarks;
};

/// Refuses rows whose order is open, with the setting that settles it.
RowOrder order_rows(const TableRows& rows, const ColumnChoice& choice,
                    const SourceOptions& options);

}  // namespace trainer
