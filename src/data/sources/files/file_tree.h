#pragma once

#include <functional>
#include <string>

#include "data/sources/file_list.h"
#include "data/sources/source.h"

namespace trainer {

/// The files below a folder, at any depth.
struct FileTree {
  using FolderFilter = std::function<bool(const std::string& relative)>;

  FileTree(const Path& root, const SourceOptions& options, const FolderFilter& enters = {});

  FileList samples;  ///< Images, volumes and .npy files.
  FileList others;
};

/// Where folders are named for several parts of the data, it leaves out the files of all but the
/// one that serves `purpose`.
struct OnePart {
  OnePart(const FileList& all, Purpose purpose);

  FileList files;
  bool has_validation = false;
  bool has_files_of_no_part = false;
};

/// Each sample's files. Only masks may be several.
struct FileGroups {
  std::int64_t size() const { return ends.empty() ? files.size() : std::ssize(ends); }

  FileList files;
  std::vector<std::int64_t> ends;  ///< Of each sample's in `files`. Empty where each has one.
};

inline constexpr std::int64_t kMostJoinedMasks = 10'000;

}  // namespace trainer
