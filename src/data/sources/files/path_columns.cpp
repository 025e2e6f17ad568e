#include "data/sources/files/path_columns.h"

#include <fmt/format.h>

#include "data/sources/files/listed_files.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"
#include "formats/dicom/dicom.h"

namespace trainer {
namespace {

/// A cell may have its file's extension.
std::uint64_t key_of_cells(const PathPattern::Values& values) {
  std::uint64_t key = stable_hash("");
  for (const std::string_view value : values) {
    key = stable_hash("/", stable_hash(sample_stem(value), key));
  }
  return key;
}

FileList files_near(const Path& table, const PathPattern& pattern, const SourceOptions& options) {
  const auto enters = [&](const std::string& folder) { return pattern.may_match_within(folder); };
  return FileTree(table.has_parent_path() ? table.parent_path() : ".", options, enters).samples;
}

/// Makes each row's path. Folders are searched only for what the pattern leaves open.
class RowPaths {
 public:
  RowPaths(const PathPattern& pattern, const TableFile& table, const SourceOptions& options)
      : pattern_(pattern) {
    for (const std::string& field : pattern.fields()) {
      if (field.starts_with('*')) {
        throw InputError(fmt::format("the pattern {} names no column of {}.",
                                     in_quotes(pattern.text()), table.path().string()),
                         "Put a column's name in braces, as in images/{id}.png.");
      }
      columns_.push_back(table.column(field));
    }
    const bool is_spelt_out =
        !pattern.has_star() && std::ranges::any_of(table.head(), [&](const CsvRow& row) {
          return is_sample_name(pattern.filled(values_in(row)));
        });
    if (is_spelt_out) return;
    index_ = std::make_shared<const FileIndex>(pattern, files_near(table.path(), pattern, options));
  }

  /// A file that is not there keeps a name, by which it is refused or skipped when it is read.
  std::string operator()(const CsvRow& row) const {
    const PathPattern::Values values = values_in(row);
    if (std::ranges::any_of(values, &std::string_view::empty)) return "";
    const Names found = index_ ? index_->find(values) : Names{};
    return found.empty() ? pattern_.filled(values) : join(found, ListedFiles::kSeparator);
  }

  /// How many of the table's first rows have their file.
  std::int64_t count_found(const TableFile& table) const {
    return std::ranges::count_if(table.head(), [&](const CsvRow& row) {
      const std::string paths = (*this)(row);
      const Path first =
          table.path().parent_path() / paths.substr(0, paths.find(ListedFiles::kSeparator));
      std::error_code missing;
      return std::filesystem::is_regular_file(first, missing) ||
             (!paths.empty() && is_dicom_series(first));
    });
  }

 private:
  PathPattern::Values values_in(const CsvRow& row) const {
    PathPattern::Values values;
    for (const std::size_t column : columns_) values.emplace_back(row.cells[column]);
    return values;
  }

  PathPattern pattern_;
  std::vector<std::size_t> columns_;
  std::shared_ptr<const FileIndex> index_;
};

/// With the words that the files of that part have for "train".
std::optional<PathPattern> spelt_for_part(const PathPattern& pattern, Purpose part,
                                          const Path& table, const SourceOptions& options) {
  const std::optional<PathPattern> moved = pattern.moved_to(part);
  if (!moved) return std::nullopt;
  const FileList files = files_near(table, *moved, options);
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (moved->match(files.name(i))) return PathPattern(moved->text_for(files.name(i)));
  }
  return std::nullopt;
}

/// test.csv lists files in test_images, but val.csv often lists some of those in train_images.
PathPattern fitted_to_table(const PathPattern& pattern, const char* flag, const TableFile& table,
                            const SourceOptions& options) {
  const std::optional<Purpose> own_part = part_in(table.path().stem().native());
  PathPattern best = pattern;
  std::int64_t most = RowPaths(pattern, table, options).count_found(table);
  for (const Purpose part : {Purpose::validation, Purpose::testing}) {
    const std::optional<PathPattern> other = spelt_for_part(pattern, part, table.path(), options);
    if (!other) continue;
    const std::int64_t found = RowPaths(*other, table, options).count_found(table);
    if (found == most && found > 0 && !own_part) {
      const auto line = [&](const PathPattern& one) { return flag + shell_word(one.text()); };
      throw InputError(
          fmt::format("the rows of {} have files in both {} and {}.", table.path().string(),
                      in_quotes(best.text()), in_quotes(other->text())),
          options.purpose == Purpose::testing ? offer({line(best), line(*other)})
                                              : "Put 'val' or 'test' into the table's name.");
    }
    if (found < most || (found == most && own_part != part)) continue;
    best = *other;
    most = found;
  }
  return best;
}

}  // namespace

FileIndex::FileIndex(const PathPattern& pattern, const FileList& files) : files_(files) {
  for (std::int64_t i = 0; i < files.size(); ++i) {
    // {id}_*.png may be read in several ways, and only a row can tell which is meant.
    pattern.match(files.name(i), [&](const PathPattern::Values& values) {
      keys_.emplace_back(key_of_cells(values), i);
      return !pattern.has_star();
    });
  }
  std::ranges::sort(keys_);
  keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
}

Names FileIndex::find(const PathPattern::Values& values) const {
  Names names;
  for (const auto& [key, file] : with_key(keys_, key_of_cells(values))) {
    names.emplace_back(files_.name(file));
  }
  return names;
}

void add_path_columns(TableFile& table, const SourceOptions& options) {
  const auto add = [&](const Names& names, const char* flag, bool is_meant) {
    for (const std::string& name : names) {
      if (!PathPattern::is_pattern(name) || table.has_column(name)) continue;
      const PathPattern pattern(name);
      table.add_column(name, RowPaths(is_meant || options.purpose == Purpose::training
                                          ? pattern
                                          : fitted_to_table(pattern, flag, table, options),
                                      table, options));
    }
  };
  add(options.inputs, "--inputs ", options.insists_on_inputs);
  if (options.target_count > 0) {
    add(options.targets, "--targets ", options.insists_on_targets);
    add(options.weights, "--sample-weights ", false);
  }
  refuse_ids_as_inputs(table, options);
}

bool is_field_of_patterns(const std::string& column, const SourceOptions& options) {
  return std::ranges::any_of(options.inputs, [&](const std::string& name) {
    return lower_case(name).find('{' + lower_case(column) + '}') != std::string::npos;
  });
}

}  // namespace trainer
