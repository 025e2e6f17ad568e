#include "checkpoint/input_files.h"

#include <sys/stat.h>

#include <algorithm>

#include "formats/linked_files.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

bool leads_to_folder(const Path& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

}  // namespace

std::optional<InputFiles::Inodes::value_type> InputFiles::inode_of(const Path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

/// Nothing is entered twice, so links may form circles.
void InputFiles::collect(const Path& path, bool looks_inside, Inodes& found) {
  const auto inode = inode_of(path);
  if (!inode || !found.insert(*inode).second) return;
  std::error_code unreadable;
  if (looks_inside && fs::is_regular_file(path, unreadable)) {
    for (const Path& linked : hdf5_linked_files(path)) collect(linked, true, found);
    for (const Path& linked : onnx_linked_files(path)) collect(linked, false, found);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path, unreadable)) {
    const Path extension = entry.path().extension();
    collect(entry.path(), extension == ".h5" || extension == ".hdf5" || extension == ".hdf", found);
  }
}

void InputFiles::add(const Path& file) {
  if (const auto inode = inode_of(file)) added_.insert(*inode);
}

std::vector<Path> InputFiles::folders() const {
  std::vector<Path> folders;
  std::ranges::copy_if(paths_, std::back_inserter(folders), leads_to_folder);
  return folders;
}

bool InputFiles::has(const Path& file) {
  const auto inode = inode_of(file);
  if (!inode) return false;
  if (!named_) {
    named_.emplace();
    for (const Path& path : paths_) {
      if (!leads_to_folder(path)) collect(path, true, *named_);
    }
  }
  return added_.contains(*inode) || named_->contains(*inode);
}

bool InputFiles::has_in_a_folder(const Path& file) {
  const auto inode = inode_of(file);
  if (!inode) return false;
  if (!in_folders_) {
    in_folders_.emplace();
    for (const Path& folder : folders()) collect(folder, false, *in_folders_);
  }
  return in_folders_->contains(*inode);
}

}  // namespace trainer
