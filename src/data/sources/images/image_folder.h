#pragma once

#include <string>
#include <vector>

#include "data/sources/file_list.h"
#include "data/sources/source.h"

namespace trainer {

/// What lies directly in a folder, in natural order, without hidden files and the litter that
/// operating systems leave.
struct FolderListing {
  FolderListing(const Path& folder, const SourceOptions& options);

  /// The sub-folder to read, where they are named like train, val and test.
  std::optional<std::string> part_folder(Purpose purpose) const;
  bool has_validation_folder() const;

  Names folders;
  FileList images;
  FileList others;
};

/// All images under a folder.
struct ImageFolder {
  struct Subfolder {
    std::string name;
    std::int64_t first = 0, end = 0;  ///< Its part of `files`.
  };

  static ImageFolder scan(const FolderListing& top, const SourceOptions& options);

  const Subfolder* find(std::string_view name) const;
  FileList files_between(std::int64_t first, std::int64_t end) const;

  FileList files;
  std::int64_t loose_files = 0;       ///< The first ones, which lie in no sub-folder.
  std::vector<Subfolder> subfolders;  ///< Those that hold images, at any depth.
  bool has_validation = false;        ///< The sub-folders have parts, as in images/val.
  Names remarks;
};

}  // namespace trainer
