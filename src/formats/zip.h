#pragma once

// ZIP archives, which hold .npz arrays and .keras models.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"

namespace trainer {

/// An archive that is being read. Any thread may call it.
class ZipArchive {
 public:
  static constexpr std::int64_t kMaxEntries = 100'000;

  struct Entry {
    std::string name;
    std::uint64_t size;  ///< Once inflated.
    bool stored;         ///< Neither compressed nor encrypted.
    std::uint64_t index;
  };

  static bool has_signature(const File& file);
  explicit ZipArchive(const Path& path);
  ~ZipArchive();

  const Path& path() const { return path_; }
  const std::vector<Entry>& entries() const { return entries_; }
  const Entry* find(std::string_view name) const;

  /// Refuses an entry that is missing or longer than `limit`, before memory is taken for it.
  std::string read(std::string_view name, std::uint64_t limit) const;
  /// Up to `count` bytes from an entry's start.
  std::string head(const Entry& entry, std::size_t count) const;
  /// Hands over an entry piece by piece, and checks its length and checksum.
  void stream(const Entry& entry, const std::function<void(std::string_view)>& take) const;
  /// Where a stored entry's bytes lie in the file, so that they can be read in any order.
  std::optional<std::uint64_t> offset_of(const Entry& entry) const;

 private:
  struct Library;
  class Reader;

  Path path_;
  std::unique_ptr<Library> library_;
  std::vector<Entry> entries_;
};

struct ZipMember {
  std::string name;
  std::variant<std::string, Path> contents;  ///< The bytes, or the file that holds them.
  bool deflated = false;
};

void write_zip(const Path& path, const std::vector<ZipMember>& members);

}  // namespace trainer
