#include "data/sources/tables/table_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace trainer {
namespace {

std::size_t stored_width(const std::vector<ColumnGroup>& groups) {
  std::size_t width = 1;
  for (const ColumnGroup& group : groups) width += group.columns.size();
  return width;
}

/// Unless a column has such a name, these words group samples by their files.
std::optional<std::size_t> column_of_groups(const TableFile& table, const SourceOptions& options) {
  const std::string& name = options.split_by;
  const bool of_files = name == "file" || name == "folder" || name == "prefix";
  const bool may_lack_it = of_files || options.purpose != Purpose::training;
  if (name.empty() || (may_lack_it && !table.has_column(name))) return std::nullopt;
  return table.column(name);
}

}  // namespace

TableRows::TableRows(const std::vector<ColumnGroup>& groups, const SourceOptions& options)
    : row_(stored_width(groups)), store_(row_.size(), options.cache_folder) {
  std::size_t offset = 0;
  for (const ColumnGroup& group : groups) {
    fields_.push_back({group, offset});
    offset += group.columns.size();
  }
}

void TableRows::read(TableFile& table, const SourceOptions& options) {
  Columns columns;
  for (Field& field : fields_) {
    field.files.begin_table(table.path());
    columns.emplace_back();
    for (const std::string& name : field.group.columns) {
      columns.back().push_back(table.column(name));
      if (field.group.content == Content::numbers) table.expect_numbers_in(columns.back().back());
    }
  }
  files_.push_back(table.path());
  const std::optional<std::size_t> group_column = column_of_groups(table, options);
  const bool by_file = options.split_by == "file" && !group_column;

  bool after_gap = true;
  std::int64_t last_line = 0;
  for (CsvRow row; table.next(row); last_line = row.line) {
    options.progress("rows", store_.size() + incomplete_rows);
    // With one column, an empty line is all that shows of a missing cell.
    if (row.cells.size() == 1 && last_line > 0 && row.line > last_line + 1) {
      missing_cells += row.line - last_line - 1;
      incomplete_rows += row.line - last_line - 1;
      after_gap = true;
    }
    if (!parse_numbers(table, row, columns, options)) {
      ++incomplete_rows;
      after_gap = true;
      continue;
    }
    std::int32_t group = group_column ? groups_.number_of(row.cells[*group_column]) : 0;
    if (by_file) group = groups_.number_of(table.path().native());
    if (after_gap || group != runs_.back().group) {
      runs_.push_back({store_.size(), 0, files_.size() - 1, group});
    }
    after_gap = false;
    ++runs_.back().size;
    keep(row, columns);
  }
}

bool TableRows::parse_numbers(TableFile& table, const CsvRow& row, const Columns& columns,
                              const SourceOptions& options) {
  std::vector<std::size_t> missing;  // A column may be both an input and a target.
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    float* value = &row_[fields_[f].offset];
    for (const std::size_t column : columns[f]) {
      const bool numeric = fields_[f].group.content == Content::numbers;
      const auto number = numeric ? table.number(row, column, options.missing_value) : std::nullopt;
      const bool is_missing = numeric ? !number : is_missing_cell(row.cells[column]);
      if (is_missing && std::ranges::count(missing, column) == 0) missing.push_back(column);
      *value++ = number.value_or(0);
    }
  }
  missing_cells += std::ssize(missing);
  return missing.empty();
}

void TableRows::keep(const CsvRow& row, const Columns& columns) {
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    Field& field = fields_[f];
    if (field.group.content == Content::numbers) continue;
    const std::string& cell = row.cells[columns[f][0]];
    if (field.group.content == Content::labels) {
      row_[field.offset] = std::bit_cast<float>(field.labels.number_of(cell));
      continue;
    }
    field.files.add(cell);
  }
  row_.back() = std::bit_cast<float>(static_cast<std::uint32_t>(row.line));
  store_.append(row_);
}

std::string TableRows::place_of(std::int64_t row) const {
  const Run& run = *(std::ranges::upper_bound(runs_, row, {}, &Run::first) - 1);
  std::vector<float> values;
  store_.read(row, 1, values);
  return fmt::format("{}:{}", files_[run.file].filename().string(),
                     std::bit_cast<std::uint32_t>(values.back()));
}

}  // namespace trainer
