// A table's samples are single rows, or windows of rows with the rows after them as targets.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "data/sources/derived_arrays.h"
#include "data/sources/sources.h"
#include "data/sources/tables/table_categories.h"
#include "data/sources/tables/windows.h"

namespace trainer {
namespace {

using Role = ColumnGroup::Role;
using SharedWindows = std::shared_ptr<const Windows>;

/// One field in some of a window's rows.
struct Cut {
  std::int64_t first_row, rows;
  std::size_t offset, columns;
  Shape shape;
  std::vector<std::int32_t> class_numbers;  ///< Of labels, by the order in which they came.
  Tags tags;                                ///< Likewise.
};

class TableArray : public Array {
 public:
  TableArray(SharedWindows windows, Cut cut) : windows_(std::move(windows)), cut_(std::move(cut)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    thread_local std::vector<float> stored;
    const RowStore& store = windows_->store();
    store.read(windows_->first_position(index) + cut_.first_row, cut_.rows, stored);
    const std::span<float> values = sample.make_floats(cut_.shape);
    const std::size_t width = values.size() / cut_.rows;
    for (std::int64_t row = 0; row < cut_.rows; ++row) {
      convert(&stored[row * store.width() + cut_.offset], values.subspan(row * width, width));
    }
  }

 private:
  void convert(const float* stored, std::span<float> values) const {
    const auto label = std::bit_cast<std::int32_t>(*stored);
    if (!cut_.class_numbers.empty()) {
      values[0] = static_cast<float>(cut_.class_numbers[label]);
    } else if (!cut_.tags.labels.empty()) {
      std::ranges::fill(values, 0);
      for (const std::int32_t place : cut_.tags.of_cells[label]) values[place] = 1;
    } else {
      std::copy_n(stored, cut_.columns, values.begin());
    }
  }

  SharedWindows windows_;
  Cut cut_;
};

Cut cut_for(const TableRows::Field& field, const SourceOptions& options) {
  const ColumnGroup& group = field.group;
  Cut cut{0, 1, field.offset, group.columns.size()};
  if (options.window > 0 && group.role == Role::input) {
    cut.rows = options.window;
    cut.shape = {cut.rows};
  } else if (options.window > 0) {
    // Without a horizon, the targets are those of the window's last row.
    cut.first_row = options.horizon > 0 ? options.window : options.window - 1;
    if (group.role == Role::target && options.horizon > 1) cut.shape = {cut.rows = options.horizon};
  }
  if (group.tags.count > 0) cut.shape.push_back(group.tags.count);
  const bool one_number = group.role == Role::weight || group.content == Content::labels;
  if (!one_number) cut.shape.push_back(std::ssize(group.columns));
  return cut;
}

FileList files_of(const TableRows::Field& field, const Windows& windows) {
  if (!windows.is_in_time() || field.files.list().size() == 0) return field.files.list();
  std::vector<std::int64_t> rows(windows.count());
  for (std::int64_t index = 0; index < windows.count(); ++index) {
    rows[index] = windows.named_row(index);
  }
  return field.files.list().select(rows);
}

ArrayEntry entry_for(const TableRows::Field& field, const SharedWindows& windows,
                     const Source& source, const SourceOptions& options) {
  const ColumnGroup& group = field.group;
  if (group.content == Content::images || group.content == Content::masks) {
    FileUse use = FileUse::weights(options);
    if (group.role == Role::input) use = FileUse::input(options, source.inputs.size() - 1);
    if (group.role == Role::target) use = FileUse::target(options, "", source.targets.size() - 1);
    const TableRows::Field& first = windows->rows().fields().front();
    return listed_entry(group.name, files_of(field, *windows), use,
                        files_of(first.group.content == Content::images ? first : field, *windows));
  }
  Cut cut = cut_for(field, options);
  ArrayEntry entry{group.name, with_batch(windows->count(), cut.shape)};
  entry.columns = group.columns;
  if (group.tags.count > 0) {
    cut.tags = split_tags(
        field.labels.names(), group.tags,
        fmt::format("the column {} of {}", in_quotes(group.columns[0]), source.path.string()));
    entry.columns = cut.tags.labels;
    entry.categories = {{group.columns[0], cut.tags.labels, Categories::Encoding::tags}};
  } else if (group.content == Content::labels) {
    const bool own = draws_pairs(options, source.inputs.size()) || options.target_count > 1;
    const ClassList classes(field.labels.names(), own ? Names{} : options.classes, source.path);
    cut.class_numbers = classes.number_of_found;
    entry.classes = classes.names;
    if (cut.shape.empty()) entry.content = Content::labels;
  }
  for (const Categories& one : group.categories) {
    entry.categories.push_back({one.column, one.values});
  }
  entry.open = [=] { return std::make_unique<TableArray>(windows, cut); };
  return with_categories(entry, group.categories, source.path);
}

void remark_on_columns(const TableFile& table, const ColumnChoice& choice,
                       const SourceOptions& options, Names& remarks) {
  constexpr std::size_t kMostShown = 30;
  std::set<std::string> used{""};
  used.insert(choice.series.begin(), choice.series.end());
  used.insert(choice.time.begin(), choice.time.end());
  for (const ColumnGroup& group : choice.groups) {
    used.insert(group.columns.begin(), group.columns.end());
    for (const Categories& one : group.categories) {
      if (remarks.size() == kMostShown) break;
      remarks.push_back(fmt::format(
          "{} has {} categories, {}.", in_quotes(one.column), with_commas(std::ssize(one.values)),
          one.encoding == Categories::Encoding::number ? "numbered from 0" : "one-hot"));
    }
  }
  Names unused;
  for (const std::string& name : table.columns()) {
    if (used.contains(name) || unused.size() > kMostShown) continue;
    unused.push_back(unused.size() < kMostShown ? in_quotes(name) : "and more");
  }
  if (options.inputs.empty() && !unused.empty()) {
    remarks.push_back(fmt::format("Columns not used: {}.", join(unused)));
  }
  if (!table.has_header()) remarks.emplace_back("The columns have no names, and count from 1.");
}

SharedWindows read_windows(const std::vector<Path>& files, const SourceOptions& options,
                           Names& remarks) {
  TableFile table = open_table(files.front(), options);
  const ColumnChoice choice = choose_columns(table, files, options);
  remark_on_columns(table, choice, options, remarks);
  TableRows rows(choice, options);
  for (const Path& file : files) {
    if (&file != files.data()) table = open_table(file, options);
    rows.read(table, options);
    if (table.had_totals()) remarks.push_back("Left out the totals in " + file.string() + ".");
  }
  if (rows.subtotals > 0) {
    remarks.push_back("Left out " + counted(rows.subtotals, "row") + " of sums.");
  }
  if (rows.missing_cells > 0) {
    remarks.push_back(fmt::format(
        "{} {} with {}.", options.target_count > 0 ? "Left out" : "Nothing is predicted from",
        counted(rows.incomplete_rows, "row"), counted(rows.missing_cells, "missing cell")));
  }
  return std::make_shared<const Windows>(std::move(rows), choice, options);
}

void require_samples(const Windows& windows, const Path& path) {
  if (windows.count() > std::ssize(windows.incomplete)) return;
  const TableRows& rows = windows.rows();
  if (rows.size() <= rows.incomplete_rows || windows.length() == 1) {
    throw InputError(path.string() + " has no row with a value in every column that is used.",
                     "Name fewer columns with --inputs, or fill the missing cells.");
  }
  throw InputError(
      fmt::format("{} has no {} rows in a row without a gap.", path.string(), windows.length()),
      std::string("Lower --window or --horizon, or fill the missing cells.") +
          (windows.has_jumps ? " To let windows cross the jumps in time, save the oldest row first "
                               "and pass --time none."
           : rows.files().size() > 1 ? " To let them run from one file into the next, pass --time."
                                     : ""));
}

/// What a prediction is for: the series and the time of the row that names it.
void add_keys(const SharedWindows& windows, Source& source) {
  const TableRows& rows = windows->rows();
  std::vector<const TextColumn*> keys;
  const bool has_series = !rows.series_columns().empty() || !windows->is_in_time();
  for (const auto* columns :
       {has_series ? &rows.series_columns() : &rows.group_column(), &rows.time_columns()}) {
    for (const TextColumn& column : *columns) {
      if (column.name().empty() && columns == &rows.group_column()) continue;
      keys.push_back(&column);
      source.key_names.push_back(column.name().empty() ? "time" : column.name());
    }
  }
  if (keys.empty()) return;
  source.keys_of = [windows, keys](std::int64_t index) {
    Names cells;
    for (const TextColumn* key : keys) cells.emplace_back((*key)[windows->named_row(index)]);
    return cells;
  };
}

}  // namespace

Source open_tables(const Path& path, const std::vector<Path>& files, const SourceOptions& options) {
  Source source{path};
  const SharedWindows windows = read_windows(files, options, source.remarks);
  require_samples(*windows, path);
  const TableRows& rows = windows->rows();
  source.remarks.insert(source.remarks.end(), windows->remarks.begin(), windows->remarks.end());
  source.skipped = rows.skipped;
  source.incomplete = windows->incomplete;
  source.series_starts = windows->series_starts;

  for (const TableRows::Field& field : rows.fields()) {
    const Role role = field.group.role;
    Names& names = role == Role::input ? source.inputs : source.targets;
    (role == Role::weight ? source.weights : names).push_back(field.group.name);
    if (source.find(field.group.name) != nullptr) continue;
    source.arrays.push_back(entry_for(field, windows, source, options));
  }
  for (const TextColumn& column : rows.group_column()) {
    const RowNumbers groups = number_cells(column);
    for (std::int64_t index = 0; index < windows->count(); ++index) {
      source.groups.push_back(groups[windows->named_row(index)]);
    }
  }
  describe_samples(files_of(rows.fields().front(), *windows), options, source);
  add_keys(windows, source);

  if (rows.fields().front().group.content != Content::images) {
    source.name_of = [=](std::int64_t index) {
      return windows->rows().place_of(windows->named_row(index));
    };
  }
  if (windows->is_in_time()) {
    source.rows_of = [=](std::int64_t index) {
      const std::int64_t first = windows->first_position(index);
      return RowSpan{first, first + windows->length() - 1};
    };
  }
  return source;
}

}  // namespace trainer
