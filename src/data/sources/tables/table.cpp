// A table's samples are single rows, or windows of rows with the rows after them as targets.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "data/sources/images/image_files.h"
#include "data/sources/sources.h"
#include "data/sources/tables/table_rows.h"

namespace trainer {
namespace {

using Role = ColumnGroup::Role;

/// Every place where `length` rows follow each other within one run.
class Windows {
 public:
  Windows(TableRows parsed, std::int64_t rows_each) : rows(std::move(parsed)), length(rows_each) {
    for (const TableRows::Run& run : rows.runs()) {
      if (run.size < length) continue;
      starts_.push_back({count, run.first});
      count += run.size - length + 1;
    }
  }

  std::int64_t first_row(std::int64_t index) const {
    const Start& start = *(std::ranges::upper_bound(starts_, index, {}, &Start::index) - 1);
    return start.row + index - start.index;
  }

  const TableRows rows;
  const std::int64_t length;
  std::int64_t count = 0;

 private:
  struct Start {
    std::int64_t index, row;
  };
  std::vector<Start> starts_;
};

/// One field in some of a window's rows.
struct Cut {
  std::int64_t first_row, rows;
  std::size_t offset, columns;
  Shape shape;
  std::vector<std::int32_t> class_numbers;  ///< Of labels, by the order in which they came.
};

class TableArray : public Array {
 public:
  TableArray(std::shared_ptr<const Windows> windows, Cut cut)
      : windows_(std::move(windows)), cut_(std::move(cut)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    thread_local std::vector<float> stored;
    const RowStore& store = windows_->rows.store();
    store.read(windows_->first_row(index) + cut_.first_row, cut_.rows, stored);
    const std::span<float> values = sample.make_floats(cut_.shape);
    for (std::int64_t row = 0; row < cut_.rows; ++row) {
      std::copy_n(&stored[row * store.width() + cut_.offset], cut_.columns,
                  &values[row * cut_.columns]);
    }
    if (cut_.class_numbers.empty()) return;
    for (float& value : values) {
      value = static_cast<float>(cut_.class_numbers[std::bit_cast<std::int32_t>(value)]);
    }
  }

 private:
  std::shared_ptr<const Windows> windows_;
  Cut cut_;
};

Cut cut_for(const TableRows::Field& field, const SourceOptions& options) {
  const ColumnGroup& group = field.group;
  Cut cut{0, 1, field.offset, group.columns.size()};
  if (options.window > 0) {
    cut.first_row = group.role == Role::input ? 0 : options.window;
    cut.rows = group.role == Role::input ? options.window : 1;
    if (group.role == Role::target) cut.rows = options.horizon;
    if (group.role == Role::input || cut.rows > 1) cut.shape = {cut.rows};
  }
  const bool one_number = group.role == Role::weight || group.content == Content::labels;
  if (!one_number) cut.shape.push_back(std::ssize(group.columns));
  return cut;
}

ArrayEntry entry_for(const TableRows::Field& field, const std::shared_ptr<const Windows>& windows,
                     const Source& source, const SourceOptions& options) {
  const ColumnGroup& group = field.group;
  if (group.content == Content::images) return image_entry(group.name, field.files.list());
  if (group.content == Content::masks) {
    const TableRows::Field& first = windows->rows.fields().front();
    return mask_entry(
        group.name, field.files.list(),
        first.group.content == Content::images ? first.files.list() : field.files.list());
  }
  Cut cut = cut_for(field, options);
  ArrayEntry entry{group.name, with_batch(windows->count, cut.shape)};
  if (group.content == Content::labels) {
    const bool own = draws_pairs(options, source.inputs.size()) || options.target_count > 1;
    const ClassList classes(field.labels.names(), own ? Names{} : options.classes, source.path);
    cut.class_numbers = classes.number_of_found;
    entry.classes = classes.names;
    if (cut.shape.empty()) entry.content = Content::labels;
  } else {
    entry.columns = group.columns;
  }
  entry.open = [=] { return std::make_unique<TableArray>(windows, cut); };
  return entry;
}

void remark_on_unused(const TableFile& table, const std::vector<ColumnGroup>& groups,
                      Names& remarks) {
  std::set<std::string> used{""};
  for (const ColumnGroup& group : groups) used.insert(group.columns.begin(), group.columns.end());
  Names unused;
  for (const std::string& name : table.columns()) {
    if (!used.contains(name)) unused.push_back(in_quotes(name));
  }
  if (!unused.empty()) remarks.push_back(fmt::format("Columns not used: {}.", join(unused)));
}

TableRows read_rows(const std::vector<Path>& files, const SourceOptions& options, Names& remarks) {
  Names expected = options.inputs;
  expected.insert(expected.end(), options.targets.begin(), options.targets.end());
  std::optional<TableRows> rows;
  for (const Path& file : files) {
    TableFile table(file, expected);
    if (!rows) {
      const std::vector<ColumnGroup> groups = choose_columns(table, options);
      rows.emplace(groups, options);
      if (options.inputs.empty()) remark_on_unused(table, groups, remarks);
      if (!table.has_header()) remarks.emplace_back("The columns have no names, and count from 1.");
    }
    rows->read(table, options);
    if (table.had_totals()) remarks.push_back("Left out the totals in " + file.string() + ".");
  }
  if (rows->missing_cells > 0) {
    remarks.push_back(fmt::format("Left out {} with {}.", counted(rows->incomplete_rows, "row"),
                                  counted(rows->missing_cells, "missing cell")));
  }
  return *std::move(rows);
}

void require_samples(const Windows& windows, const Path& path) {
  if (windows.count > 0) return;
  if (windows.rows.store().size() == 0) {
    throw InputError(path.string() + " has no row with a value in every column that is used.",
                     "Name fewer columns with --inputs, or fill the missing cells.");
  }
  throw InputError(
      fmt::format("{} has no {} rows in a row without a gap.", path.string(), windows.length),
      "Lower --window or --horizon, or fill the missing cells.");
}

}  // namespace

Source open_tables(const Path& path, const std::vector<Path>& files, const SourceOptions& options) {
  Source source{path};
  const std::int64_t future = options.target_count > 0 ? options.horizon : 0;
  const auto windows = std::make_shared<const Windows>(
      read_rows(files, options, source.remarks), options.window > 0 ? options.window + future : 1);
  require_samples(*windows, path);
  const TableRows& rows = windows->rows;

  for (const TableRows::Field& field : rows.fields()) {
    const Role role = field.group.role;
    Names& names = role == Role::input ? source.inputs : source.targets;
    (role == Role::weight ? source.weights : names).push_back(field.group.name);
    if (source.find(field.group.name) != nullptr) continue;
    source.arrays.push_back(entry_for(field, windows, source, options));
  }
  for (const TableRows::Run& run : rows.runs()) {
    if (!rows.has_groups() || run.size < windows->length) continue;
    source.groups.insert(source.groups.end(), run.size - windows->length + 1, run.group);
  }
  describe_files(rows.fields().front().files.list(), options, source);

  // A window is named by its last input row.
  const std::int64_t named_row = std::max<std::int64_t>(options.window - 1, 0);
  if (rows.fields().front().group.content != Content::images) {
    source.name_of = [=](std::int64_t index) {
      return windows->rows.place_of(windows->first_row(index) + named_row);
    };
  }
  if (options.window > 0) {
    source.rows_of = [=](std::int64_t index) {
      const std::int64_t first = windows->first_row(index);
      return RowSpan{first, first + windows->length - 1};
    };
  }
  return source;
}

}  // namespace trainer
