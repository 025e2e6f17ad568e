// Finds the column of a table that names files, and the pattern that leads to them.

#include <set>

#include "data/shapes.h"
#include "data/sources/files/family_roles.h"
#include "data/sources/files/file_entries.h"
#include "data/sources/files/path_columns.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

using Ids = std::set<std::string>;

/// A column, and each family of files that its cells name.
struct IdColumn {
  std::string name;
  std::vector<Family> families;
  std::size_t ids = 0;
};

/// From the strictest to the loosest: any extension, and then any folder below each of its own.
Names patterns_like(std::string_view path, std::string_view id, const std::string& column) {
  const std::string exact = pattern_with_id(path, id, '{' + column + '}');
  if (exact.empty()) return {};
  Names patterns{exact};
  const std::size_t field = exact.find('{');
  for (std::size_t slash = exact.rfind('/', field), end = slash; slash != std::string::npos;) {
    slash = slash == 0 ? std::string::npos : exact.rfind('/', slash - 1);
    patterns.push_back(exact.substr(0, slash + 1) + '*' + exact.substr(end));
  }
  for (std::size_t i = 0, count = patterns.size(); i < count; ++i) {
    patterns.push_back(PathPattern(patterns[i]).with_any_extension().text());
  }
  return patterns;
}

/// The strictest pattern like this file's that gives the most ids a file of their own.
std::optional<Family> family_like(std::string_view path, std::string_view id, const Ids& ids,
                                  const std::string& column, const FileList& files) {
  std::optional<Family> best;
  std::size_t most = ids.size() / 2;
  for (const std::string& text : patterns_like(path, id, column)) {
    const FileIndex index(PathPattern(text), files);
    std::vector<Path> found;
    for (const std::string& one : ids) {
      const Names names = index.find({one});
      if (names.size() == 1) found.push_back(files.root() / names[0]);
    }
    if (found.size() <= most) continue;
    most = found.size();
    best = Family{text, {found.front(), found.back()}};
    if (most == ids.size()) break;
  }
  return best;
}

IdColumn id_column(const std::string& name, const Ids& ids, const FileList& files) {
  constexpr int kMostTried = 12;
  IdColumn column{name, {}, ids.size()};
  // The longest is the least likely to be in another file's name by chance.
  const std::string& id = *std::ranges::max_element(ids, {}, &std::string::size);
  for (std::int64_t i = 0, tried = 0; i < files.size() && tried < kMostTried; ++i) {
    if (pattern_with_id(files.name(i), id, "{id}").empty()) continue;
    ++tried;
    std::optional<Family> family = family_like(files.name(i), id, ids, name, files);
    if (family && std::ranges::count(column.families, family->pattern, &Family::pattern) == 0) {
      column.families.push_back(*std::move(family));
    }
  }
  return column;
}

/// Of those whose cells name files, the one with most different cells.
IdColumn find_id_column(TableFile& table, const FileList& files, const SourceOptions& options) {
  constexpr std::size_t kMostColumns = 8;
  std::vector<Ids> cells(std::min(table.columns().size(), kMostColumns));
  std::size_t rows = 0;
  for (CsvRow row; table.next(row); options.progress("rows", static_cast<std::int64_t>(++rows))) {
    for (std::size_t c = 0; c < cells.size(); ++c) {
      std::ranges::replace(row.cells[c], '\\', '/');
      const std::string_view cell = sample_stem(row.cells[c]);
      if (!cell.empty()) cells[c].emplace(cell.substr(cell.rfind('/') + 1));
    }
  }
  IdColumn best;
  for (std::size_t c = 0; c < cells.size(); ++c) {
    const std::string& name = table.columns()[c];
    if (cells[c].size() <= std::max(best.ids, rows / 2) || name.empty() ||
        name != as_pattern(name) || name.find_first_of("*/") != std::string::npos) {
      continue;
    }
    if (IdColumn found = id_column(name, cells[c], files); !found.families.empty()) best = found;
  }
  return best;
}

/// What to add for the targets: nothing where they are evident.
Names target_flags(const TableFile& table, const IdColumn& id, const SortedFamilies& sorted,
                   const SourceOptions& options) {
  constexpr std::size_t kMostShown = 4;
  if (options.target_count == 0 || !options.targets.empty()) return {""};
  Names names;
  if (wants_dense_targets(options)) {
    for (const auto& mask : sorted.masks) names.push_back(mask.family.pattern);
  } else {
    std::ranges::copy_if(table.columns(), std::back_inserter(names), [&](const std::string& name) {
      return !name.empty() && name != id.name && name != options.split_by;
    });
    const auto is_usual = [](const std::string& name) {
      return is_among(lower_case(name), {"y", "label", "class", "target"});
    };
    if (names.size() == 1 || std::ranges::count_if(names, is_usual) == 1) return {""};
    // A column for each label, or for each number to predict.
    const bool fills_output = options.target_shapes.size() == 1 && names.size() > 1 &&
                              options.target_shapes[0] == Shape{std::ssize(names)};
    if (fills_output) names = {join(names, ",")};
  }
  names.resize(std::min(names.size(), kMostShown));
  for (std::string& name : names) name = " --targets " + shell_word(name);
  return names;
}

bool has_paths(const TableFile& table) {
  for (std::size_t c = 0; c < table.columns().size(); ++c) {
    if (table.kind_of(c) == TableFile::Kind::paths) return true;
  }
  return false;
}

/// Each line starts with a space. A table that has paths needs no flags, and gets an empty one.
Names flags_for_table(const Path& path, const FileList& all, const SourceOptions& options) {
  TableFile table(path, {});
  const bool needs_pattern = !has_paths(table);
  const Purpose part = part_in(path.stem().native()).value_or(options.purpose);
  const FileList own = OnePart(all, part).files;
  const IdColumn id = find_id_column(table, own, options);
  if (id.families.empty()) return {};
  if (!needs_pattern) return {""};
  const SortedFamilies sorted(id.families);
  Names lines;
  for (const auto& image : sorted.images) {
    for (const std::string& targets : target_flags(table, id, sorted, options)) {
      lines.push_back(" --inputs " + shell_word(image.family.pattern) + targets);
    }
  }
  return lines;
}

bool cannot_fill_input(const TableFile& table, const SourceOptions& options) {
  if (options.window > 0 || options.input_shapes.empty() || has_paths(table)) return false;
  const Shape& shape = options.input_shapes[0];
  if (is_spatial(shape) || (shape.size() == 2 && shape.back() > 1)) return true;
  const bool may_widen = !options.table.one_hot.empty() || !options.categories.empty();
  return !may_widen && options.inputs.size() < 2 && !has_free_size(shape) &&
         element_count(shape) > std::ssize(table.columns());
}

}  // namespace

Names propose_tables(const FileTree& tree, const SourceOptions& options) {
  constexpr int kMostTables = 8;
  Names lines;
  for (std::int64_t i = 0, tables = 0; i < tree.others.size() && tables < kMostTables; ++i) {
    const Path name = tree.others.name(i);
    const bool is_for_training =
        part_in(name.stem().native()).value_or(options.purpose) == Purpose::training;
    const bool is_near = !name.has_parent_path() || part_named(name.parent_path().native());
    if (!is_near || is_for_training != (options.purpose == Purpose::training) ||
        !is_among(lower_case(name.extension().native()), {".csv", ".tsv", ".txt"})) {
      continue;
    }
    ++tables;
    try {
      const Path path = tree.others.path(i).lexically_normal();
      for (const std::string& flags : flags_for_table(path, tree.samples, options)) {
        // A pattern starts at its table's folder, and would replace that of the training data.
        const bool validates = options.purpose == Purpose::validation;
        if (!flags.empty() && (validates || name.has_parent_path())) continue;
        lines.push_back((validates ? "--validation " : "--data ") + shell_word(path.string()) +
                        flags);
      }
    } catch (const InputError&) {
      continue;  // A README is no table.
    }
  }
  return lines;
}

void refuse_ids_as_inputs(const TableFile& table, const SourceOptions& options) {
  if (options.purpose == Purpose::validation || has_patterns(options.inputs) ||
      !cannot_fill_input(table, options)) {
    return;
  }
  Names lines;
  try {
    const Path& path = table.path();
    lines = flags_for_table(
        path, FileTree(path.has_parent_path() ? path.parent_path() : ".", options).samples,
        options);
  } catch (const InputError&) {
    return;  // Whatever lies near the table, the refusal that follows is about the table itself.
  }
  if (lines.empty()) return;
  for (std::string& line : lines) line.erase(0, 1);
  throw InputError(table.path().string() + " has the ids of files, but not their paths.",
                   offer(lines));
}

}  // namespace trainer
