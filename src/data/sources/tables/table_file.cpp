#include "data/sources/tables/table_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "base/error.h"
#include "formats/image.h"

namespace trainer {
namespace {

using Kind = TableFile::Kind;

Kind kind_of_cell(const std::string& cell) {
  if (is_missing_cell(cell)) return Kind::empty;
  if (NumberStyle::could_be_number(cell)) return Kind::numbers;
  return has_image_ending(cell) ? Kind::paths : Kind::text;
}

bool holds_any(const CsvRow& row, const Names& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return kind_of_cell(name) == Kind::text && std::ranges::count(row.cells, name) > 0;
  });
}

/// pandas names the columns of a plain array 0, 1, 2 and so on.
bool counts_up(const CsvRow& row) {
  const std::size_t first = row.cells[0].empty() ? 1 : 0;
  for (std::size_t i = first; i < row.filled_width(); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return row.filled_width() > 2;
}

/// It holds values, and no text stands above a value.
bool is_data(const CsvRow& row, const CsvRow& next) {
  bool has_value = false;
  for (std::size_t i = 0; i < std::min(row.cells.size(), next.cells.size()); ++i) {
    const Kind kind = kind_of_cell(row.cells[i]), below = kind_of_cell(next.cells[i]);
    if (kind == Kind::text && (below == Kind::numbers || below == Kind::paths)) return false;
    has_value = has_value || kind == Kind::numbers || kind == Kind::paths;
  }
  return has_value && !counts_up(row);
}

}  // namespace

TableFile::TableFile(const Path& path, const Names& expected)
    : path_(path), reader_(path), style_(reader_.separator()) {
  read_head();
  const std::size_t at = find_header(expected);
  const CsvRow header = head_[at];
  has_header_ =
      holds_any(header, expected) || !is_data(header, head_[std::min(at + 1, head_.size() - 1)]);
  if (!has_header_ && at > 0) {
    throw InputError(fmt::format("no line above line {} of {} has a name for each column.",
                                 header.line, path.string()),
                     "Give every column a name, or put numbers with a decimal comma in quotes.");
  }
  columns_ = header.cells;
  if (has_header_) {
    head_.erase(head_.begin(), head_.begin() + at + 1);
  } else {
    for (std::size_t i = 0; i < columns_.size(); ++i) columns_[i] = std::to_string(i + 1);
  }
  for (CsvRow& row : head_) fit_to_columns(row);
}

void TableFile::read_head() {
  constexpr std::size_t kHeadRows = 1000, kHeadCells = 200'000;
  CsvRow row;
  for (std::size_t cells = 0;
       head_.size() < kHeadRows && (cells < kHeadCells || head_.size() < 3) && reader_.next(row);) {
    cells += row.cells.size();
    head_.push_back(row);
  }
  if (head_.empty()) throw InputError(path_.string() + " has no rows.", "Copy or save it again.");
}

/// The first row that is as wide as most rows are. Spreadsheets pad a title with empty cells.
std::size_t TableFile::find_header(const Names& expected) const {
  std::map<std::size_t, int, std::greater<>> rows_by_width;
  for (const CsvRow& row : head_) ++rows_by_width[row.filled_width()];
  const std::size_t width = std::ranges::max_element(rows_by_width, {}, [](const auto& entry) {
                              return entry.second;
                            })->first;
  const auto is_wide = [&](const CsvRow& row) { return row.filled_width() >= width; };
  auto header = std::ranges::find_if(
      head_, [&](const CsvRow& row) { return is_wide(row) && holds_any(row, expected); });
  if (header == head_.end()) header = std::ranges::find_if(head_, is_wide);
  return header - head_.begin();
}

bool TableFile::has_column(const std::string& name) const {
  return std::ranges::count(columns_, name) > 0;
}

std::size_t TableFile::column(const std::string& name) const {
  const auto count = std::ranges::count(columns_, name);
  if (count == 1) return std::ranges::find(columns_, name) - columns_.begin();
  if (count > 1) {
    throw InputError(fmt::format("{} has {} named {}.", path_.string(), counted(count, "column"),
                                 in_quotes(name)),
                     "Give each its own name.");
  }
  constexpr std::size_t kMostShown = 30;
  Names known;
  for (const std::string& other : columns_) {
    if (!other.empty() && known.size() < kMostShown) known.push_back(in_quotes(other));
  }
  throw InputError(fmt::format("{} has no column {}.", path_.string(), in_quotes(name)),
                   nearest(name, columns_) ? suggest(name, columns_)
                                           : fmt::format("Its columns are {}.", join(known)));
}

TableFile::Kind TableFile::kind_of(std::size_t column) const {
  std::map<Kind, int> counts;
  for (const CsvRow& row : head_) ++counts[kind_of_cell(row.cells[column])];
  counts[Kind::empty] = 0;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void TableFile::expect_numbers_in(std::size_t column) {
  for (const CsvRow& row : head_) style_.learn_from(row.cells[column]);
}

void TableFile::fit_to_columns(CsvRow& row) const {
  if (row.filled_width() > columns_.size()) {
    throw InputError(fmt::format("line {} of {} has {}, but the table has {}.", row.line,
                                 path_.string(), counted(std::ssize(row.cells), "cell"),
                                 counted(std::ssize(columns_), "column")),
                     "Put each cell that holds the separator in quotes.");
  }
  row.cells.resize(columns_.size());
}

bool TableFile::next(CsvRow& row) {
  if (head_.empty()) return false;
  // The caller's last row lends its memory to the one that is read ahead.
  std::swap(row, head_.front());
  if (head_.size() == 1 && reader_.next(head_.front())) {
    fit_to_columns(head_.front());
    return true;
  }
  head_.pop_front();
  const std::string first = head_.empty() ? lower_case(row.cells[0]) : "";
  had_totals_ = first == "total" || first == "totals" || first == "grand total" || first == "sum";
  return !had_totals_;
}

std::optional<float> TableFile::number(const CsvRow& row, std::size_t column,
                                       std::optional<double> missing_value) {
  const std::string& cell = row.cells[column];
  const std::optional<double> number = style_.parse(cell);
  if (number ? number == missing_value : is_missing_cell(cell)) return std::nullopt;
  if (number && std::abs(*number) <= FLT_MAX) return static_cast<float>(*number);
  const auto refusal = [&](const char* cause, const char* remedy) {
    return InputError(fmt::format("{} in line {}, column {} of {} {}.", in_quotes(cell), row.line,
                                  in_quotes(columns_[column]), path_.string(), cause),
                      remedy);
  };
  if (number) throw refusal("is too large", "If it marks a missing cell, pass --missing-value.");
  if (!NumberStyle::could_be_number(cell)) {
    throw refusal("is not a number", "Correct it, empty it, or leave the column out.");
  }
  throw refusal(style_.decimal_mark() == 0 ? "could have a decimal mark or a thousands separator"
                                           : "has another decimal mark than the numbers before it",
                "Save the table with commas between cells, decimal points, and no grouping.");
}

}  // namespace trainer
