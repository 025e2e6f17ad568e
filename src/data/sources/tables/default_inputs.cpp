#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "data/sources/names.h"
#include "data/sources/tables/table_columns.h"

namespace trainer {
namespace {

std::size_t distinct_in(const TableFile& table, std::size_t column) {
  std::set<std::string_view> cells;
  for (const CsvRow& row : table.head()) cells.insert(row.cells[column]);
  return cells.size();
}

/// It has a name such as "id", "No" or "PassengerId", and another whole number in every row.
bool numbers_the_rows(const TableFile& table, const std::string& name) {
  static const Names kNames{"id", "idx", "index", "no",       "no.",       "nr",
                            "#",  "row", "rowid", "rownames", "rownumber", "unnamed: 0"};
  const Names words = words_of(name);
  const bool ends_in_id =
      name.ends_with("Id") || name.ends_with("ID") || (words.size() > 1 && words.back() == "id");
  if (!ends_in_id && !is_among(lower_case(name), kNames)) return false;
  const std::size_t column = table.column(name);
  return table.head().size() > 2 && distinct_in(table, column) == table.head().size() &&
         std::ranges::all_of(table.head(), [&](const CsvRow& row) {
           return parse_integer(row.cells[column]).has_value();
         });
}

/// The target's cells again, or under a name such as "label_id" a number for each of its classes.
bool repeats_target(const TableFile& table, const std::string& name, const std::string& target) {
  constexpr std::size_t kFewestRows = 10;
  const std::size_t column = table.column(name), of_target = table.column(target);
  const bool is_named_alike = is_among(lower_case(target), words_of(name));
  const bool is_copy = std::ranges::all_of(
      table.head(), [&](const CsvRow& row) { return row.cells[column] == row.cells[of_target]; });
  if (table.head().size() < kFewestRows || (!is_copy && !is_named_alike)) return false;
  const std::size_t values = distinct_in(table, of_target);
  if (is_copy) return values > (is_named_alike ? 1 : kFewestRows);
  std::set<std::pair<std::string_view, std::string_view>> pairs;
  for (const CsvRow& row : table.head()) pairs.emplace(row.cells[column], row.cells[of_target]);
  return table.kind_of(of_target) == TableFile::Kind::text && values > 1 &&
         pairs.size() == values && distinct_in(table, column) == values;
}

std::string inputs_flag(const Names& names) {
  constexpr std::size_t kMostShown = 200;
  return names.size() > kMostShown ? "--inputs and their names"
                                   : "--inputs " + shell_word(join(names, ","));
}

/// `column` is among `all`, and should not be.
[[noreturn]] void refuse_input(const TableFile& table, const Names& all, const std::string& column,
                               const std::string& fault, const SourceOptions& options) {
  Names others = all;
  std::erase(others, column);
  std::string remedy = "Take the others with " + inputs_flag(others);
  if (options.input_shapes.size() == 1 && model_width(options) > std::ssize(others)) {
    remedy +=
        fmt::format(" --input-shape {}{}",
                    options.window > 0 ? fmt::format("{},", options.window) : "", others.size());
  }
  throw InputError(fmt::format("the column {} of {} would be an input, but it {}.",
                               in_quotes(column), table.path().string(), fault),
                   remedy + " (or name it among them, if it is meant).");
}

/// The model may be as wide as it is because the user counted the columns of text.
void require_text_unmeant(const TableFile& table, const Names& numbers, const ColumnChoice& chosen,
                          const SourceOptions& options) {
  const std::set<std::string> taken(numbers.begin(), numbers.end());
  Names with_text, text;
  for (std::size_t i = 0; i < table.columns().size(); ++i) {
    const std::string& name = table.columns()[i];
    const bool is_free_text = !taken.contains(name) && !name.empty() &&
                              table.kind_of(i) == TableFile::Kind::text &&
                              !is_among(name, chosen.targets) && !is_among(name, chosen.time) &&
                              !is_among(name, chosen.series) && name != options.split_by;
    if (is_free_text) text.push_back(name);
    if (is_free_text || taken.contains(name)) with_text.push_back(name);
  }
  if (text.empty() || std::ssize(with_text) != model_width(options)) return;
  throw InputError(fmt::format("the model takes {}, but {} has {} of numbers. {} holds text.",
                               counted(model_width(options), "column"), table.path().string(),
                               numbers.size(), in_quotes(text[0])),
                   "To take text as categories, pass " + inputs_flag(with_text));
}

}  // namespace

std::int64_t model_width(const SourceOptions& options) {
  std::int64_t width = 0;
  for (const Shape& shape : options.input_shapes) {
    const bool has_width = std::ssize(shape) > (options.window > 0 ? 1 : 0);
    if (has_width && shape.back() < 0) return 0;
    width += has_width ? shape.back() : 1;
  }
  return width;
}

Names default_inputs(const TableFile& table, Names numbers, const ColumnChoice& chosen,
                     const SourceOptions& options) {
  Names all = numbers;
  const bool is_counted = model_width(options) == std::ssize(all);
  const auto is_id = [&](const std::string& name) { return numbers_the_rows(table, name); };
  if (const auto id = std::ranges::find_if(all, is_id); id != all.end() && all.size() > 1) {
    // A model that has been trained on it cannot do without.
    if (is_counted && options.purpose != Purpose::training) return all;
    if (is_counted) refuse_input(table, all, *id, "only numbers the rows", options);
    std::erase_if(numbers, is_id);
  }
  if (model_width(options) > 0 && model_width(options) < std::ssize(numbers)) {
    std::erase_if(numbers, [&](const std::string& name) { return is_among(name, chosen.time); });
  }
  if (options.purpose != Purpose::training) return numbers;
  require_text_unmeant(table, numbers, chosen, options);
  if (chosen.targets.size() != 1 || (options.window > 0 && options.horizon > 0)) return numbers;
  for (const std::string& name : numbers) {
    if (!repeats_target(table, name, chosen.targets[0])) continue;
    refuse_input(table, numbers, name, "repeats the target " + in_quotes(chosen.targets[0]),
                 options);
  }
  return numbers;
}

}  // namespace trainer
