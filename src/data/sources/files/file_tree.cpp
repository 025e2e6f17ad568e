#include "data/sources/files/file_tree.h"

#include <map>
#include <set>

#include "data/sources/images/image_folder.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

void add_to_tree(FileTree& tree, const std::string& prefix, const SourceOptions& options,
                 const FileTree::FolderFilter& enters) {
  const Path folder = prefix.empty() ? tree.samples.root() : tree.samples.root() / prefix;
  require_shallow(folder, std::ranges::count(prefix, '/'));
  const FolderListing listing(folder, options);
  const std::int64_t first = tree.samples.size();
  for (std::int64_t i = 0; i < listing.images.size(); ++i) {
    tree.samples.add(prefix + std::string(listing.images.name(i)));
  }
  for (std::int64_t i = 0; i < listing.others.size(); ++i) {
    const std::string name = prefix + std::string(listing.others.name(i));
    (is_numpy_name(name) ? tree.samples : tree.others).add(name);
  }
  if (tree.samples.size() > first + listing.images.size()) tree.samples.sort_from(first);
  for (const std::string& name : listing.folders) {
    if (!enters || enters(prefix + name)) add_to_tree(tree, prefix + name + '/', options, enters);
  }
}

using PartsByName = std::map<std::string, Purpose, std::less<>>;

/// "valannot" is a part beside "trainannot", but "values" is none.
PartsByName parts_of_folders(const FileList& files) {
  std::map<std::string, PartName> names;
  std::map<std::string, std::set<Purpose>> parts_by_rest;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (i > 0 && folder_of(files.name(i)) == folder_of(files.name(i - 1))) continue;
    for (const std::string& folder : split(folder_of(files.name(i)), '/')) {
      const PartName name(folder);
      if (!name.part) continue;
      names.emplace(folder, name);
      parts_by_rest[name.rest].insert(*name.part);
    }
  }
  PartsByName parts;
  for (const auto& [folder, name] : names) {
    if (!name.is_glued || parts_by_rest[name.rest].size() > 1) parts[folder] = name.part.value();
  }
  return parts;
}

/// The outermost folder decides: test/train/1.png is of the class "train".
std::optional<Purpose> part_of_folder(std::string_view path, const PartsByName& parts) {
  for (const std::string& folder : split(path, '/')) {
    if (const auto found = parts.find(folder); found != parts.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace

FileTree::FileTree(const Path& root, const SourceOptions& options, const FolderFilter& enters)
    : samples(root), others(root) {
  SourceOptions counting = options;
  counting.progress = [&](std::string_view things, std::int64_t done) {
    options.progress(things, samples.size() + done);
  };
  add_to_tree(*this, "", counting, enters);
}

OnePart::OnePart(const FileList& all, Purpose purpose) : files(all) {
  const PartsByName parts = parts_of_folders(all);
  std::vector<std::optional<Purpose>> of_files;
  for (std::int64_t i = 0; i < all.size(); ++i) {
    const std::string_view folder = folder_of(all.name(i));
    const bool is_same = i > 0 && folder == folder_of(all.name(i - 1));
    of_files.push_back(is_same ? of_files.back() : part_of_folder(folder, parts));
  }
  const auto has = [&](Purpose part) { return std::ranges::count(of_files, part) > 0; };
  has_files_of_no_part = std::ranges::count(of_files, std::optional<Purpose>()) > 0;
  has_validation = has(Purpose::training) && has(Purpose::validation);
  const std::optional<Purpose> part = part_for(purpose, has);
  if (!part) return;
  std::vector<std::int64_t> kept;
  for (std::int64_t i = 0; i < all.size(); ++i) {
    if (!of_files[i] || of_files[i] == part) kept.push_back(i);
  }
  files = all.select(kept);
}

}  // namespace trainer
