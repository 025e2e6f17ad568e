#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace trainer {

using Path = std::filesystem::path;

/// An open file descriptor.
class File {
 public:
  /// Refuses, as bad input, whatever is not a readable regular file.
  static File open(const Path& path);
  static File create(const Path& path);
  static File append_to(const Path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const Path& path() const { return path_; }
  std::uint64_t size() const;
  /// Safe to call from several threads.
  void read_at(std::uint64_t offset, void* bytes, std::size_t count) const;
  /// Up to `count` bytes from the start.
  std::string head(std::size_t count) const;
  void write(std::string_view bytes);
  void sync();
  /// Syncs, and frees its pages in the page cache.
  void evict();
  /// Waits for an exclusive lock, held until the file is closed. Best effort: some network file
  /// systems have none.
  void lock() const;

 private:
  File(Path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  static File open_for_writing(const Path& path, int flags);

  Path path_;
  int descriptor_;
};

/// Replaces a file in one step: write to `draft()`, then `commit()`. Whatever happens, the
/// destination is either the old file or the whole new one.
class Replacement {
 public:
  explicit Replacement(Path destination);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  const Path& draft() const { return draft_; }
  void commit();

  /// Removes the drafts of `destination` that killed processes left behind.
  static void remove_drafts(const Path& destination);

 private:
  Path destination_;
  Path draft_;
};

void replace_file(const Path& path, std::string_view contents);

/// Of one of the program's own modules: beside it in a build folder, and else under lib/.
Path module_path(const std::string& name);

/// The first line of a small system file, or nothing.
std::string first_line(const Path& path);

}  // namespace trainer
