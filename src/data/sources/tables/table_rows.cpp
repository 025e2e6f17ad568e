#include "data/sources/tables/table_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "base/error.h"
#include "data/sources/tables/table_categories.h"

namespace trainer {
namespace {

std::size_t stored_width(const std::vector<ColumnGroup>& groups) {
  std::size_t width = 1;
  for (const ColumnGroup& group : groups) width += group.columns.size();
  return width;
}

/// Unless a column has just such a name, these words group samples by their files.
std::optional<std::string> name_of_groups(const TableFile& table, const SourceOptions& options) {
  const std::string& name = options.split_by;
  if (is_among(name, {"file", "folder", "prefix"}) && !is_among(name, table.columns())) {
    return name == "file" ? std::optional<std::string>("") : std::nullopt;
  }
  const bool may_lack_it = options.purpose != Purpose::training;
  if (name.empty() || (may_lack_it && !table.has_column(name))) return std::nullopt;
  return table.exact_name(name);
}

bool has_na_as_label(const TableFile& table, std::size_t column, const SourceOptions& options) {
  if (!options.classes.empty()) return is_among("NA", options.classes);
  Names cells;
  for (const CsvRow& row : table.head()) cells.push_back(row.cells[column]);
  return is_na_a_code(cells);
}

}  // namespace

TableRows::TableRows(const ColumnChoice& choice, const SourceOptions& options)
    : row_(stored_width(choice.groups)),
      store_(row_.size(), options.cache_folder),
      keeps_incomplete_(options.window > 0 || options.target_count == 0),
      series_(choice.series.begin(), choice.series.end()),
      time_(choice.time.begin(), choice.time.end()) {
  std::size_t offset = 0;
  for (const ColumnGroup& group : choice.groups) {
    fields_.push_back({group, offset});
    offset += group.columns.size();
  }
}

std::vector<TableRows::Cell> TableRows::cells_in(TableFile& table, const SourceOptions& options) {
  std::vector<Cell> cells;
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    const ColumnGroup& group = fields_[f].group;
    auto categories = group.categories.begin();
    for (const std::string& name : group.columns) {
      Cell& cell = cells.emplace_back(Cell{f, table.column(name)});
      if (categories != group.categories.end() && categories->column == name) {
        for (const std::string& value : (categories++)->values) {
          cell.categories.emplace(value, static_cast<float>(cell.categories.size()));
        }
      } else if (group.content == Content::numbers) {
        table.expect_numbers_in(cell.column);
      } else if (group.content == Content::labels) {
        cell.keeps_na = has_na_as_label(table, cell.column, options);
      }
      if (group.role == ColumnGroup::Role::input && options.purpose == Purpose::training) {
        cell.advice = " If it holds categories, pass --categories " + shell_word(name);
      }
    }
  }
  return cells;
}

std::vector<TableRows::Text> TableRows::texts_in(const TableFile& table,
                                                 const SourceOptions& options) {
  const std::optional<std::string> grouping = name_of_groups(table, options);
  if (files_.empty() && grouping) group_.emplace_back(*grouping);
  std::vector<Text> texts;
  const auto add = [&](TextColumn& text, bool is_absent, const std::string& otherwise) {
    texts.push_back(
        {&text, is_absent ? std::nullopt : std::optional(table.column(text.name())), otherwise});
  };
  const std::string file = table.path().filename();
  for (TextColumn& text : series_) {
    add(text, text.name() == "file" && !table.has_column("file"), file);
  }
  for (TextColumn& text : group_) add(text, text.name().empty() || !grouping, file);
  // A file may lack a date that the job did not ask for.
  for (TextColumn& text : time_) {
    add(text, options.table.time.empty() && !table.has_column(text.name()), "");
  }
  return texts;
}

void TableRows::read(TableFile& table, const SourceOptions& options) {
  for (Field& field : fields_) {
    const bool is_input = field.group.role == ColumnGroup::Role::input;
    field.files.begin_table(table.path(), field.group.columns[0], is_input, options.purpose);
  }
  cells_ = cells_in(table, options);
  texts_ = texts_in(table, options);
  files_.push_back(table.path());
  file_starts_.push_back(size());

  const auto add = [&](const CsvRow& row) {
    const std::size_t skipped_before = skipped.size();
    const std::int64_t missing = parse(table, row, options);
    if (skipped.size() == skipped_before && missing > 0) {
      missing_cells += missing;
      ++incomplete_rows;
    }
    const bool is_counted = missing == 0 && !is_subtotal(row);
    if (is_counted || (missing > 0 && keeps_incomplete_)) keep(row, is_counted);
  };
  for (CsvRow row; table.next(row);) {
    options.progress("rows", size() + incomplete_rows);
    // With one column, an empty line is all that shows of a missing cell.
    if (row.cells.size() == 1 && (table.has_header() || size() > file_starts_.back())) {
      for (std::int64_t line = row.line - row.blank_lines; line < row.line; ++line) {
        add({{""}, line});
      }
    }
    add(row);
  }
}

std::optional<float> TableRows::category(const Cell& cell, const CsvRow& row,
                                         const SourceOptions& options) {
  const std::string& text = row.cells[cell.column];
  if (const auto known = cell.categories.find(text); known != cell.categories.end()) {
    return known->second;
  }
  if (is_missing_cell(text)) return std::nullopt;
  const std::string cause =
      fmt::format("{} in line {} of {} is a category that the training data did not have.",
                  in_quotes(text), row.line, files_.back().string());
  if (options.skip_bad_samples) {
    skipped.push_back(cause);
    return std::nullopt;
  }
  Names known;
  for (const auto& [value, number] : cell.categories) known.push_back(value);
  std::ranges::sort(known);
  throw InputError(cause,
                   (nearest(text, known) ? suggest(text, known) : "Train a new model with it.") +
                       " --skip-bad-samples leaves such rows out.");
}

std::int64_t TableRows::parse(TableFile& table, const CsvRow& row, const SourceOptions& options) {
  std::set<std::size_t> missing;  // A column may be both an input and a target.
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const Cell& cell = cells_[i];
    const ColumnGroup& group = fields_[cell.field].group;
    const std::string& text = row.cells[cell.column];
    std::optional<float> value;
    if (!cell.categories.empty()) {
      value = category(cell, row, options);
    } else if (group.content == Content::numbers) {
      value = table.number(row, cell.column, options.missing_value, cell.advice);
    } else if (!is_missing_cell(text) || (text.empty() && group.tags.count > 0) ||
               (cell.keeps_na && text == "NA")) {
      value = 0;
    }
    if (!value) missing.insert(cell.column);
    row_[i] = value.value_or(0);
  }
  return std::ssize(missing);
}

/// A row such as "East Total" that holds the sum of those above it.
bool TableRows::is_subtotal(const CsvRow& row) {
  const std::string& first = row.cells[0];
  const bool may_be = first.size() >= 5 && first[0] > '9' &&
                      lower_case(first).find("total") != std::string::npos &&
                      std::ranges::count(cells_, 0U, &Cell::column) == 0;
  bool is_sum = false;
  for (std::size_t i = 0; may_be && i < cells_.size(); ++i) {
    const auto is_near = [&](double sum) { return std::abs(row_[i] - sum) < 1e-4 * std::abs(sum); };
    is_sum = is_sum ||
             (cells_[i].categories.empty() && (is_near(cells_[i].part) || is_near(cells_[i].sum)));
  }
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    cells_[i].sum += is_sum ? 0 : row_[i];
    cells_[i].part = is_sum ? 0 : cells_[i].part + row_[i];
  }
  subtotals += is_sum ? 1 : 0;
  return is_sum;
}

void TableRows::keep(const CsvRow& row, bool is_complete) {
  if (size() == kMaxElements) {
    throw InputError(fmt::format("{} has more than {} rows.", path().string(), with_commas(size())),
                     "Give fewer of them.");
  }
  for (Field& field : fields_) {
    if (field.group.content == Content::numbers) continue;
    const std::string& cell = row.cells[cells_[field.offset].column];
    if (field.group.content == Content::labels) {
      if (is_complete) row_[field.offset] = std::bit_cast<float>(field.labels.number_of(cell));
    } else if (is_missing_cell(cell)) {
      field.files.add_nothing();
    } else {
      field.files.add(cell);
    }
  }
  for (const Text& text : texts_) {
    text.to->add(text.column ? row.cells[*text.column] : text.otherwise);
  }
  row_.back() = std::bit_cast<float>(static_cast<std::uint32_t>(row.line));
  store_.append(row_);
  is_complete_.push_back(is_complete);
}

std::int32_t TableRows::file_of(std::int64_t row) const {
  return static_cast<std::int32_t>(std::ranges::upper_bound(file_starts_, row) -
                                   file_starts_.begin() - 1);
}

std::uint32_t TableRows::line_of(std::int64_t row) const {
  std::vector<float> values;
  store_.read(row, 1, values);
  return std::bit_cast<std::uint32_t>(values.back());
}

std::string TableRows::place_of(std::int64_t row) const {
  return fmt::format("{}:{}", files_[file_of(row)].filename().string(), line_of(row));
}

bool TableRows::are_equal(std::int64_t first, std::int64_t second) const {
  std::vector<float> one, other;
  store_.read(first, 1, one);
  store_.read(second, 1, other);
  return is_complete(first) == is_complete(second) &&
         std::memcmp(one.data(), other.data(), (one.size() - 1) * sizeof(float)) == 0;
}

}  // namespace trainer
