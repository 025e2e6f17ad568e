#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "data/cache/open_file.h"

namespace trainer {

struct CacheSettings {
  Path folder;                         ///< Empty for the default.
  std::optional<std::uint64_t> bytes;  ///< For the whole folder. Zero turns the cache off.
  bool is_read_only = false;  ///< A plan leaves the samples' cache as the run will find it.
};

/// The folder of this user's cached copies, which nobody else can read or change. Its files are
/// reached through its descriptor, so it is no matter if someone swaps its path afterwards.
class CacheFolder {
 public:
  enum class Kind { samples, copies, memo };

  /// The chosen folder itself if that is new or private, and else a private one inside it.
  /// Throws a std::runtime_error that says why there is none to trust.
  explicit CacheFolder(const CacheSettings& settings);

  /// The same as `is_in_memory`, without making the folder.
  static bool would_be_in_memory(const CacheSettings& settings);

  const Path& path() const { return path_; }
  /// As on tmpfs.
  bool is_in_memory() const { return is_in_memory_; }
  /// The stated one, or a quarter of the free space up to 64 GiB: that is seldom ours alone.
  std::uint64_t limit() const { return limit_; }
  std::uint64_t used_bytes() const;
  /// What the disk can still take, whatever the limit. Of memory, only half of what is free.
  std::uint64_t free_bytes() const;

  /// A file is not evicted while it is open.
  OpenFile open_or_create(Kind kind, std::uint64_t key) const {
    return open_in_use(kind, key, true);
  }
  OpenFile find(Kind kind, std::uint64_t key) const { return open_in_use(kind, key, false); }
  /// It vanishes with the process.
  OpenFile create_nameless() const;

  /// To be held while room is made and claimed.
  OpenFile lock() const;
  /// Removes files that no process is using, the least recently used first, until `wanted` more
  /// bytes are within the limit. Returns the bytes that may be added.
  std::uint64_t make_room(std::uint64_t wanted) const;
  /// An empty file, on which processes take their turns to decode a sample or to write a copy.
  OpenFile open_turns() const { return open_private("turns.lock", true); }

 private:
  OpenFile open_private(const std::string& name, bool creates) const;
  OpenFile open_in_use(Kind kind, std::uint64_t key, bool creates) const;

  Path path_;
  OpenFile folder_;
  bool is_in_memory_ = false;
  std::uint64_t limit_ = 0;
};

}  // namespace trainer
