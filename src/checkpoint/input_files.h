#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"

namespace trainer {

/// The files that a command reads, and so must never replace. They are known by their inodes, so
/// neither a link nor another spelling hides one.
class InputFiles {
 public:
  /// Files and folders, as the settings name them.
  explicit InputFiles(std::vector<Path> paths) : paths_(std::move(paths)) {}

  /// A file that the data names, such as a sample's.
  void add(const Path& file);
  std::vector<Path> folders() const;

  /// Whether it was named or added, or holds a part of an HDF5 or ONNX file that was named.
  bool has(const Path& file);
  /// Whether any folder leads to it. The first call walks them all.
  bool has_in_a_folder(const Path& file);

 private:
  using Inodes = std::set<std::pair<std::uint64_t, std::uint64_t>>;

  static std::optional<Inodes::value_type> inode_of(const Path& path);
  static void collect(const Path& path, bool looks_inside, Inodes& found);

  std::vector<Path> paths_;
  Inodes added_;
  std::optional<Inodes> named_, in_folders_;
};

}  // namespace trainer
