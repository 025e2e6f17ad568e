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

  /// The sub-folder to read, where they are named like train and val, or test_set and train_set.
  std::optional<std::string> part_folder(Purpose purpose) const;
  bool has_validation_folder() const;

  Names folders;
  FileList images;
  FileList others;
};

/// Refuses a folder that lies so deep that a link must lead in a circle.
void require_shallow(const Path& folder, std::int64_t depth);

/// All images under a folder.
struct ImageFolder {
  struct Subfolder {
    std::string name;
    std::int64_t first = 0, end = 0;  ///< Its part of `files`.
  };

  /// With `takes_numpy`, the .npy files of a folder without images count as images.
  static ImageFolder scan(const FolderListing& top, const SourceOptions& options,
                          bool takes_numpy = false);

  const Subfolder* find(std::string_view name) const;
  FileList files_between(std::int64_t first, std::int64_t end) const;

  FileList files;
  std::int64_t loose_files = 0;       ///< The first ones, which lie in no sub-folder.
  std::vector<Subfolder> subfolders;  ///< Those that hold images, at any depth.
  bool has_validation = false;        ///< The sub-folders have parts, as in images/val.
  Names remarks;
  Names numpy_folders;  ///< The sub-folders that hold .npy files and no images.
};

}  // namespace trainer
