#pragma once

// Parts of files that cannot be read in any order where they lie, copied into the cache once for
// all of the host's ranks and for later runs, and again if the original changes.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "data/cache/cache_folder.h"
#include "data/sources/arrays/data_file.h"
#include "data/sources/source.h"

namespace trainer {

/// A copy that is being written.
class CopyWriter {
 public:
  CopyWriter(const OpenFile& file, std::uint64_t start, const SourceOptions& options)
      : file_(file), start_(start), options_(options) {}

  void write_at(std::uint64_t offset, std::string_view bytes);
  void append(std::string_view bytes) { write_at(written_, bytes); }
  std::uint64_t written() const { return written_; }

 private:
  const OpenFile& file_;
  std::uint64_t start_;
  std::uint64_t written_ = 0;
  const SourceOptions& options_;
};

/// One file of the cache, with copies end to end. Thousands of shards share one, and so cost one
/// descriptor. A copy's header is written last: what a kill leaves is no copy, and the next one
/// takes its place.
class CopyFile {
 public:
  /// `key` changes whenever one of the originals does. Nothing is opened yet.
  CopyFile(std::uint64_t key, const SourceOptions& options);

  /// Whether the copy is there, or else the cache's limit and its disk have room for it.
  bool can_take(std::uint64_t part, std::uint64_t size);
  /// The same, once all that were announced before it have been made.
  bool announce(std::uint64_t part, std::uint64_t size);
  StoredBytes find_or_write(std::uint64_t part, std::uint64_t size, const SourceOptions& options,
                            const std::function<void(CopyWriter&)>& write);

 private:
  struct Header;
  void look_for_new_copies(bool creates);
  bool has_room_for(std::uint64_t size) const;
  void append(std::uint64_t part, std::uint64_t size, const SourceOptions& options,
              const std::function<void(CopyWriter&)>& write);

  std::uint64_t key_;
  CacheSettings settings_;
  std::optional<CacheFolder> folder_;
  std::shared_ptr<const OpenFile> file_;
  std::map<std::uint64_t, std::uint64_t> offsets_;
  std::uint64_t end_ = 0;
  std::uint64_t announced_ = 0;
};

/// A part of a user's file, which has `size` bytes once it is plain.
struct CopiedPart {
  SharedDataFile original;
  std::string name;
  std::uint64_t size = 0;
};

bool can_cache_copy(const CopiedPart& part, const SourceOptions& options);
/// Whether there would be room, were all parts of its set to be copied.
bool announce_copy(const CopiedPart& part, const SourceOptions& options);
StoredBytes cached_copy(const CopiedPart& part, const SourceOptions& options,
                        const std::function<void(CopyWriter&)>& write);

/// The options for each of these files, so that their copies go into one.
SourceOptions sharing_copies(const std::vector<Path>& files, SourceOptions options);

}  // namespace trainer
