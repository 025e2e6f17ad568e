#include "data/sources/tables/table_categories.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "data/sources/classes.h"
#include "data/sources/file_list.h"
#include "data/sources/tables/text_column.h"
#include "formats/csv_times.h"

namespace trainer {
namespace {

/// Such as "12 kg", "45%" or "$1,200": the cell without its number.
std::optional<std::string> unit_of(const std::string& cell) {
  constexpr const char* kDigits = "0123456789";
  const std::size_t first = cell.find_first_of(kDigits), last = cell.find_last_of(kDigits);
  if (first == std::string::npos ||
      !NumberStyle::could_be_number(cell.substr(first, last + 1 - first))) {
    return std::nullopt;
  }
  std::string front = cell.substr(0, first);
  std::erase_if(front, [](char letter) { return letter == '-' || letter == ' '; });
  if (!is_among(front, {"", "$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"})) return std::nullopt;
  return front + cell.substr(last + 1);
}

/// What a column's distinct cells seem to be, if not categories, and what to do about that.
std::optional<std::pair<std::string, std::string>> doubt_about(const Names& values,
                                                               std::int64_t rows) {
  std::map<std::string, Names> by_unit;
  std::size_t dates = 0;
  for (const std::string& value : values) {
    if (const std::optional<std::string> unit = unit_of(value)) by_unit[*unit].push_back(value);
    if (!date_formats_of(value).empty() || parse_time_of_day(value)) ++dates;
  }
  const auto text = std::ranges::find_if_not(values, NumberStyle::could_be_number);
  for (const auto& [unit, cells] : by_unit) {
    if (2 * cells.size() < values.size() || cells.size() < 2 || text == values.end()) continue;
    return std::pair("numbers, but also " + in_quotes(unit.empty() ? *text : cells[0]),
                     "Leave nothing but a number in each cell");
  }
  if (2 * dates > values.size()) return std::pair("dates or times", "Leave it out of --inputs");
  constexpr std::int64_t kFewestToTell = 20;
  if (rows >= kFewestToTell && std::ssize(values) == rows) {
    return std::pair("another text in every row", "Leave it out of --inputs");
  }
  return std::nullopt;
}

std::set<std::size_t> columns_among_inputs(const TableFile& table, const Names& names,
                                           const Names& inputs, const char* flag) {
  std::set<std::size_t> columns;
  for (const std::string& name : names) {
    columns.insert(table.column(name));
    if (is_among(table.exact_name(name), inputs)) continue;
    throw InputError(fmt::format("{} names the column {} of {}, which is no input.", flag,
                                 in_quotes(name), table.path().string()),
                     "Add it to --inputs.");
  }
  return columns;
}

Names sorted_values(Names values) {
  const bool keeps_na = is_na_a_code(values);
  std::erase_if(values, [&](const std::string& value) {
    return is_missing_cell(value) && !(keeps_na && value == "NA");
  });
  std::ranges::sort(values);
  if (std::ranges::all_of(values, NumberStyle::could_be_number)) {
    std::ranges::stable_sort(values, precedes_naturally);
  }
  return values;
}

/// A list may be written as Python prints it.
Names tags_in(std::string_view cell, std::string_view separators) {
  constexpr std::string_view kAround = " []'\"";
  Names tags;
  while (!cell.empty()) {
    const std::string_view tag = cell.substr(0, cell.find_first_of(separators));
    cell.remove_prefix(std::min(tag.size() + 1, cell.size()));
    const std::size_t first = tag.find_first_not_of(kAround);
    if (first == std::string_view::npos) continue;
    tags.emplace_back(tag.substr(first, tag.find_last_not_of(kAround) + 1 - first));
  }
  return tags;
}

/// Numbers that the output has are its places, even if some of them never occur.
Names labels_for(const Names& found, const LabelSet& wanted) {
  if (!wanted.names.empty()) return wanted.names;
  Names places;
  for (std::int64_t place = 0; place < wanted.count; ++place) {
    places.push_back(std::to_string(place));
  }
  const auto is_place = [&](const std::string& tag) {
    const std::int64_t place = parse_integer(tag).value_or(-1);
    return place >= 0 && place < wanted.count && places[place] == tag;
  };
  return std::ranges::all_of(found, is_place) ? places : sorted_values(found);
}

}  // namespace

bool is_na_a_code(const Names& values) {
  const auto is_code = [](const std::string& value) {
    return value.size() >= 2 && value.size() <= 5 &&
           std::ranges::all_of(value, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
  };
  std::int64_t codes = 0, pairs = 0;
  for (const std::string& value : values) {
    if (is_missing_cell(value)) continue;
    if (!is_code(value) || is_among(value, {"YES", "NO", "TRUE", "FALSE"})) return false;
    ++codes;
    pairs += value.size() == 2 ? 1 : 0;
  }
  return codes >= 2 && (pairs > 0 || is_among("EMEA", values) || is_among("APAC", values));
}

std::vector<Categories> find_categories(const TableFile& table, const std::vector<Path>& files,
                                        const Names& inputs, const SourceOptions& options) {
  using enum Categories::Encoding;
  const auto one_hots = columns_among_inputs(table, options.table.one_hot, inputs, "--one-hot");
  auto stated = columns_among_inputs(table, options.table.categories, inputs, "--categories");
  stated.insert(one_hots.begin(), one_hots.end());

  std::vector<Categories> all;
  Names unlisted;
  for (const std::string& name : inputs) {
    const std::size_t column = table.column(name);
    // Other data must not be numbered by itself: a category that it lacks would shift the rest.
    const bool is_text =
        options.purpose == Purpose::training && table.kind_of(column) == TableFile::Kind::text;
    if (const Categories* known = categories_of(name, options.categories)) {
      all.push_back({name, known->values, known->encoding});
    } else if (is_text || stated.contains(column)) {
      all.push_back({name, {}, one_hots.contains(column) ? one_hot : number});
      unlisted.push_back(name);
    }
  }
  if (unlisted.empty()) return all;

  std::vector<Numbering> found(unlisted.size());
  std::int64_t rows = 0;
  scan_columns(files, unlisted, options, [&](std::size_t /*file*/, const CsvRow& row) {
    for (std::size_t i = 0; i < found.size(); ++i) found[i].number_of(row.cells[i]);
    ++rows;
  });
  auto next = found.begin();
  for (Categories& one : all) {
    if (!one.values.empty()) continue;
    one.values = sorted_values((next++)->names());
    const std::string subject =
        fmt::format("the column {} of {}", in_quotes(one.column), table.path().string());
    if (one.values.empty()) throw InputError(subject + " is empty.", "Leave it out of --inputs.");
    if (stated.contains(table.column(one.column))) continue;
    if (const auto doubt = doubt_about(one.values, rows)) {
      Names named = options.table.categories;
      named.push_back(one.column);
      throw InputError(fmt::format("{} holds {}.", subject, doubt->first),
                       fmt::format("{}. If they are categories, pass --categories {}",
                                   doubt->second, shell_word(join(named, ","))));
    }
  }
  return all;
}

Tags split_tags(const Names& cells, const LabelSet& wanted, const std::string& subject) {
  // A space separates "cloud road", but not "Film noir|Drama". The output's labels have the last
  // word.
  std::vector<std::string_view> ways{"|;, ", "|;,", "|;", "|"};
  const auto has_mark = [](const std::string& cell) {
    return cell.find_first_of("|;,") != std::string::npos;
  };
  if (std::ranges::any_of(cells, has_mark)) std::swap(ways[0], ways[1]);

  std::optional<InputError> refusal;
  for (const std::string_view separators : ways) {
    Numbering found;
    for (const std::string& cell : cells) {
      for (const std::string& tag : tags_in(cell, separators)) found.number_of(tag);
    }
    Tags tags{labels_for(found.names(), wanted)};
    Numbering known;
    for (const std::string& label : tags.labels) known.number_of(label);
    for (const std::string& cell : cells) {
      std::vector<std::int32_t>& places = tags.of_cells.emplace_back();
      for (const std::string& tag : tags_in(cell, separators)) {
        places.push_back(known.number_of(tag));
      }
    }
    const std::int64_t count = std::ssize(known.names());
    if (count == wanted.count && count == std::ssize(tags.labels)) return tags;
    if (refusal) continue;
    if (wanted.names.empty()) {
      refusal.emplace(
          fmt::format("{} has {}, from {} to {}, but the model's output has {}.", subject,
                      counted(count, "label"), in_quotes(known.names().front()),
                      in_quotes(known.names().back()), wanted.count),
          fmt::format("Give its last layer {}.", counted(count, "unit")));
    } else {
      const std::string& tag = known.names().back();
      refusal.emplace(
          fmt::format("{} has the label {}, which the training data did not have.", subject,
                      in_quotes(tag)),
          nearest(tag, wanted.names) ? suggest(tag, wanted.names) : "Rename it, or leave it out.");
    }
  }
  throw InputError(refusal.value());
}

}  // namespace trainer
