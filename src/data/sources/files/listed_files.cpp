#include "data/sources/files/listed_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/sources/files/proposals.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

bool is_there(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable);
}

Names folders_beside(const Path& table) {
  Names names;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::absolute(table).parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    if (entry.is_directory(unreadable) && !name.starts_with('.')) names.push_back(name);
  }
  std::ranges::sort(names, precedes_naturally);
  return names;
}

}  // namespace

void ListedFiles::begin_table(const Path& table, const std::string& column, bool is_input,
                              Purpose purpose) {
  if (table_.empty()) list_ = FileList(table.parent_path());
  table_ = table;
  column_ = column;
  is_input_ = is_input;
  purpose_ = purpose;
  folder_.reset();
  other_folders_.clear();
}

/// Paths start at the table's own folder, or else at the sub-folder that holds the first of them.
void ListedFiles::choose_folder(const Path& first) {
  folder_ = Path();
  if (first.is_absolute() || is_there(table_.parent_path() / first)) return;
  const Names all = folders_beside(table_);
  Names found;
  std::ranges::copy_if(all, std::back_inserter(found), [&](const std::string& name) {
    return is_there(table_.parent_path() / name / first);
  });
  const auto prefer = [&](const auto& is_meant) {
    if (std::ranges::any_of(found, is_meant)) std::erase_if(found, std::not_fn(is_meant));
  };
  const std::optional<Purpose> part = part_in(table_.stem().native());
  prefer([&](const std::string& name) { return name == table_.stem(); });
  if (part || purpose_ == Purpose::training) {
    prefer([&](const std::string& name) { return PartName(name).part == part.value_or(purpose_); });
  }
  prefer([&](const std::string& name) {
    return (is_input_ ? is_word_for_images : is_word_for_masks)(PartName(name).rest);
  });
  if (found.size() > 1) {
    Names lines;
    for (const std::string& name : found) {
      lines.push_back((is_input_ ? "--inputs " : "--targets ") +
                      shell_word(fmt::format("{}/{{{}}}", name, column_)));
    }
    throw InputError(
        fmt::format("{} lists {}, which is in both {} and {}.", table_.string(),
                    in_quotes(first.string()), in_quotes(found[0]), in_quotes(found[1])),
        offer(lines));
  }
  if (found.empty()) return;
  folder_ = found[0];
  // A download in pieces: images_1, images_2.
  std::ranges::copy_if(all, std::back_inserter(other_folders_), [&](const std::string& name) {
    return name != found[0] && without_digits(name) == without_digits(found[0]);
  });
}

void ListedFiles::add(std::string cell) {
  std::ranges::replace(cell, '\\', '/');
  if (!folder_) choose_folder(cell.substr(0, cell.find(kSeparator)));
  Path path = folder_.value() / cell;
  for (const std::string& other : other_folders_) {
    if (is_there(list_.root() / path)) break;
    if (is_there(list_.root() / other / cell)) path = Path(other) / cell;
  }
  list_.add(path.native());
}

ArrayEntry listed_entry(const std::string& name, const FileList& cells, const FileUse& use,
                        const FileList& leaders) {
  const auto has_several = [&](std::int64_t i) {
    return cells.name(i).find(ListedFiles::kSeparator) != std::string_view::npos;
  };
  std::int64_t first = 0;
  while (first < cells.size() && !has_several(first)) ++first;
  if (first == cells.size()) return file_entry(name, {cells}, use, leaders);
  const auto files_in = [&](std::int64_t i) {
    return split(cells.name(i), ListedFiles::kSeparator[0]);
  };
  if (use.content != Content::masks) {
    const Names files = files_in(first);
    throw InputError(
        fmt::format("both {} and {} match {} in one row.", files[0], files[1], in_quotes(name)),
        "Spell out more of the pattern, or give each channel a pattern of its own.");
  }
  FileGroups groups{FileList(cells.root())};
  for (std::int64_t i = 0; i < cells.size(); ++i) {
    for (const std::string& file : files_in(i)) groups.files.add(file);
    groups.ends.push_back(groups.files.size());
  }
  return file_entry(name, groups, use, leaders);
}

}  // namespace trainer
