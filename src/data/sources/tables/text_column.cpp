#include "data/sources/tables/text_column.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace trainer {
namespace {

template <class KeyOf>
RowNumbers number_by_key(std::int64_t rows, const KeyOf& key_of) {
  std::unordered_map<decltype(key_of(0)), std::int32_t> known;
  RowNumbers numbers(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    numbers[row] = known.try_emplace(key_of(row), known.size()).first->second;
  }
  return numbers;
}

}  // namespace

RowNumbers number_cells(const TextColumn& column) {
  return number_by_key(column.size(), [&](std::int64_t row) { return column[row]; });
}

RowNumbers number_values(const std::vector<double>& values) {
  return number_by_key(std::ssize(values), [&](std::int64_t row) {
    return std::isnan(values[row]) ? -1e300 * static_cast<double>(row + 1) / 1e10 : values[row];
  });
}

RowNumbers number_pairs(const RowNumbers& first, const RowNumbers& second) {
  return number_by_key(std::ssize(first), [&](std::int64_t row) {
    return first[row] * (std::int64_t{1} << 31U) + second[row];
  });
}

std::int64_t count_distinct(const RowNumbers& numbers) {
  return numbers.empty() ? 0 : std::ranges::max(numbers) + 1;
}

void scan_columns(const std::vector<Path>& files, const Names& names, const SourceOptions& options,
                  const std::function<void(std::size_t file, const CsvRow&)>& visit) {
  std::int64_t rows = 0;
  for (std::size_t file = 0; file < files.size(); ++file) {
    TableFile table = open_table(files[file], options);
    std::vector<std::optional<std::size_t>> columns;
    for (const std::string& name : names) columns.push_back(table.find_column(name));
    CsvRow chosen{Names(names.size())};
    for (CsvRow row; table.next(row); options.progress("rows", ++rows)) {
      for (std::size_t i = 0; i < columns.size(); ++i) {
        if (const std::optional<std::size_t>& column = columns[i]) {
          chosen.cells[i] = row.cells[*column];
        }
      }
      chosen.line = row.line;
      visit(file, chosen);
    }
  }
}

}  // namespace trainer
