#include "data/sources/tables/table_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <unordered_set>

#include "base/error.h"
#include "data/sources/files/path_columns.h"
#include "data/sources/names.h"
#include "formats/dicom/dicom.h"

namespace trainer {
namespace {

using Kind = TableFile::Kind;

Kind kind_of_cell(const std::string& cell) {
  if (is_missing_cell(cell)) return Kind::empty;
  if (NumberStyle::could_be_number(cell)) return Kind::numbers;
  return is_sample_name(cell) ? Kind::paths : Kind::text;
}

using NameSet = std::unordered_set<std::string>;

bool holds_any(const CsvRow& row, const NameSet& names) {
  return !names.empty() && std::ranges::any_of(row.cells, [&](const std::string& cell) {
    return names.contains(lower_case(cell));
  });
}

bool starts_with_total(const CsvRow& row) {
  static const Names kWords{"total", "totals", "grand total", "sum", "average", "mean"};
  std::string first = lower_case(row.cells[0]);
  if (first.ends_with(':')) first.pop_back();
  return is_among(first, kWords);
}

/// The commonest width. Spreadsheets pad a title with empty cells.
std::size_t usual_width(const std::deque<CsvRow>& rows) {
  std::map<std::size_t, int, std::greater<>> rows_by_width;
  for (const CsvRow& row : rows) ++rows_by_width[row.filled_width()];
  return std::ranges::max_element(rows_by_width, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

/// The names in a comment, as numpy.savetxt writes its header.
Names without_hash(Names cells) {
  cells[0].erase(0, cells[0].find_first_not_of("# "));
  if (cells[0].empty()) cells.erase(cells.begin());
  return cells;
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

TableFile open_table(const Path& path, const SourceOptions& options) {
  Names expected = options.inputs;
  expected.insert(expected.end(), options.targets.begin(), options.targets.end());
  TableFile table(path, expected);
  if (options.takes_volumes()) table.find_dicom_series();
  add_path_columns(table, options);
  return table;
}

TableFile::TableFile(const Path& path, const Names& expected)
    : path_(path), reader_(path), style_(reader_.separator()) {
  read_header(read_head(), expected);
  index_columns();
  for (CsvRow& row : head_) fit_to_columns(row);
}

/// Where other cells follow a separator, "# of rooms" or "#ff0000" is a cell like any other.
bool TableFile::is_comment(const CsvRow& row) const {
  if (!row.cells[0].starts_with('#')) return false;
  return reader_.separator() == ' ' || (row.filled_width() == 1 && row.cells[0].starts_with("# "));
}

bool TableFile::read_row(CsvRow& row) {
  while (reader_.next(row)) {
    if (!is_comment(row)) return true;
  }
  return false;
}

/// Returns the comments above the first row.
std::vector<CsvRow> TableFile::read_head() {
  constexpr std::size_t kHeadRows = 1000, kHeadCells = 200'000;
  std::vector<CsvRow> comments;
  CsvRow row;
  for (std::size_t cells = 0;
       head_.size() < kHeadRows && (cells < kHeadCells || head_.size() < 3) && reader_.next(row);) {
    if (!is_comment(row)) {
      cells += row.cells.size();
      head_.push_back(row);
    } else if (head_.empty() && comments.size() < kHeadRows) {
      comments.push_back(row);
    }
  }
  if (head_.empty()) throw InputError(path_.string() + " has no rows.", "Copy or save it again.");
  return comments;
}

/// The header is the first row that is as wide as most rows are, or else the last such comment.
void TableFile::read_header(const std::vector<CsvRow>& comments, const Names& expected) {
  NameSet names;
  for (const std::string& name : expected) {
    if (kind_of_cell(name) == Kind::text) names.insert(lower_case(name));
  }
  const std::size_t width = usual_width(head_);
  const auto is_wide = [&](const CsvRow& row) { return row.filled_width() >= width; };
  auto header = std::ranges::find_if(
      head_, [&](const CsvRow& row) { return is_wide(row) && holds_any(row, names); });
  if (header == head_.end()) header = std::ranges::find_if(head_, is_wide);
  columns_ = header->cells;
  if (holds_any(*header, names) ||
      !is_data(*header, header + 1 == head_.end() ? *header : header[1])) {
    head_.erase(head_.begin(), header + 1);
    return;
  }
  if (header != head_.begin()) {
    throw InputError(fmt::format("no line above line {} of {} has a name for each column.",
                                 header->line, path_.string()),
                     "Give every column a name, or put numbers with a decimal comma in quotes.");
  }
  has_header_ = false;
  for (std::size_t i = 0; i < columns_.size(); ++i) columns_[i] = std::to_string(i + 1);
  for (const CsvRow& comment : comments) {
    const CsvRow named{without_hash(comment.cells)};
    if (named.cells.size() != columns_.size() || (has_header_ && holds_any({columns_}, names))) {
      continue;
    }
    // The comment may be a title that happens to have as many words.
    for (std::size_t i = 0; i < columns_.size(); ++i) folded_[std::to_string(i + 1)] = {i};
    columns_ = named.cells;
    has_header_ = true;
  }
  for (std::string& name : columns_) std::erase(name, ',');  // As in "# a, b, c".
}

void TableFile::index_columns() {
  if (columns_[0].starts_with("# ")) {
    exact_[columns_[0]] = {0};
    columns_[0].erase(0, 2);
  }
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    exact_[columns_[i]].push_back(i);
    folded_[lower_case(columns_[i])].push_back(i);
  }
}

const TableFile::Places& TableFile::matches(const std::string& name) const {
  static const Places kNone;
  if (const auto exact = exact_.find(name); exact != exact_.end()) return exact->second;
  const auto folded = folded_.find(lower_case(name));
  return folded == folded_.end() ? kNone : folded->second;
}

std::optional<std::size_t> TableFile::find_column(const std::string& name) const {
  const Places& places = matches(name);
  return places.size() == 1 ? std::optional(places[0]) : std::nullopt;
}

std::size_t TableFile::column(const std::string& name) const {
  const Places& places = matches(name);
  if (places.size() == 1) return places[0];
  if (places.size() > 1) {
    const std::string &first = columns_[places[0]], &second = columns_[places[1]];
    throw InputError(fmt::format("{} has {} named {}.", path_.string(),
                                 counted(std::ssize(places), "column"), in_quotes(name)),
                     first == second
                         ? "Give each its own name."
                         : fmt::format("Write {} or {}.", in_quotes(first), in_quotes(second)));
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

void TableFile::add_column(const std::string& name, const CellMaker& make) {
  exact_[name] = {columns_.size()};
  columns_.push_back(name);
  added_.push_back(make);
  for (CsvRow& row : head_) row.cells.push_back(make(row));
}

void TableFile::find_dicom_series() {
  for (std::size_t column = 0; column < columns_.size() && !head_.empty(); ++column) {
    const auto names_series = [&](const CsvRow& row) {
      const std::string& cell = row.cells[column];
      return kind_of_cell(cell) == Kind::text && is_dicom_series(path_.parent_path() / cell);
    };
    if (names_series(head_.front()) || names_series(head_.back())) of_series_.push_back(column);
  }
}

TableFile::Kind TableFile::kind_of(std::size_t column) const {
  if (column + added_.size() >= columns_.size() || std::ranges::count(of_series_, column) > 0) {
    return Kind::paths;
  }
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
  const std::size_t width = columns_.size() - added_.size();
  if (row.filled_width() > width) {
    throw InputError(fmt::format("line {} of {} has {}, but the table has {}.", row.line,
                                 path_.string(), counted(std::ssize(row.cells), "cell"),
                                 counted(static_cast<std::int64_t>(width), "column")),
                     "Put each cell that holds the separator in quotes.");
  }
  row.cells.resize(width);
  for (const CellMaker& make : added_) row.cells.push_back(make(row));
}

bool TableFile::take(CsvRow& row) {
  if (head_.empty()) return false;
  // The caller's last row lends its memory to the one that is read ahead.
  std::swap(row, head_.front());
  if (head_.size() == 1 && read_row(head_.front())) {
    fit_to_columns(head_.front());
  } else {
    head_.pop_front();
  }
  return true;
}

bool TableFile::next(CsvRow& row) {
  constexpr std::size_t kMostClosingRows = 8;
  if (!take(row)) return false;
  if (has_total_as_data_ || !starts_with_total(row)) return true;
  for (CsvRow ahead; head_.size() < kMostClosingRows && read_row(ahead); head_.push_back(ahead)) {
    fit_to_columns(ahead);
  }
  // Only other totals and footnotes may follow. Else the word is a name like any other.
  had_totals_ =
      head_.size() < kMostClosingRows && std::ranges::all_of(head_, [&](const CsvRow& below) {
        return starts_with_total(below) || (below.filled_width() == 1 && columns_.size() > 1);
      });
  has_total_as_data_ = !had_totals_;
  if (had_totals_) head_.clear();
  return !had_totals_;
}

std::optional<float> TableFile::number(const CsvRow& row, std::size_t column,
                                       std::optional<double> missing_value,
                                       const std::string& advice) {
  const std::string& cell = row.cells[column];
  const std::optional<double> number = style_.parse(cell);
  if (number ? number == missing_value : is_missing_cell(cell)) return std::nullopt;
  if (number && std::abs(*number) <= FLT_MAX) return static_cast<float>(*number);
  const auto refusal = [&](const char* cause, const std::string& remedy) {
    return InputError(fmt::format("{} in line {}, column {} of {} {}.", in_quotes(cell), row.line,
                                  in_quotes(columns_[column]), path_.string(), cause),
                      remedy);
  };
  if (number) throw refusal("is too large", "If it marks a missing cell, pass --missing-value.");
  if (!NumberStyle::could_be_number(cell)) {
    throw refusal("is not a number", "Correct it, empty it, or leave the column out." + advice);
  }
  throw refusal(style_.decimal_mark() == 0 ? "could have a decimal mark or a thousands separator"
                                           : "has another decimal mark than the numbers before it",
                "Save the table with commas between cells, decimal points, and no grouping.");
}

}  // namespace trainer
