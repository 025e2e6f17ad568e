#pragma once

// Decoded samples on the node's disk, one file for each array, shared by ranks and by runs:
//
//     | an entry for each sample: stamp, place, shape, checksum | segments of bricks ... |
//
// Nothing in it is trusted, so nothing needs a lock or a sync: an entry that a kill or a full disk
// has torn, or whose file has changed, is just a miss. Only making room takes the folder's lock.

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "data/cache/cache_folder.h"
#include "data/patch.h"
#include "data/scratch.h"

namespace trainer {

class SampleCache {
 public:
  /// `identity` holds all, beside a sample's stamp, that its decoded form depends on.
  SampleCache(const CacheSettings& settings, const std::string& identity, std::int64_t samples);

  /// These move the scratch's sample and its stored size. Any thread may call them.
  bool find(std::int64_t index, std::uint64_t stamp, Scratch& scratch) const;
  std::optional<Patch> find_patch(std::int64_t index, std::uint64_t stamp,
                                  const PatchChoice& choose, Scratch& scratch) const;
  /// A cache that is full keeps what it has: under a shuffled order, no other policy hits more.
  bool keep(std::int64_t index, std::uint64_t stamp, Scratch& scratch);

  bool has(std::int64_t index, std::uint64_t stamp) const;
  /// What it could still take, if all files that are not in use made way.
  std::uint64_t room() const;
  /// Waits while another process decodes this sample for the cache.
  OpenFile::Turn take_turn(std::int64_t index) const;

  /// Why it has stopped growing, once.
  std::optional<std::string> take_note();

 private:
  struct Entry;
  void create_table(const CacheFolder& folder, std::int64_t samples);
  std::optional<Entry> entry_of(std::int64_t index) const;
  std::optional<std::uint64_t> allocate(std::uint64_t bytes);
  void grow(std::uint64_t bytes);
  void stop(const std::string& why);

  std::uint64_t key_;
  std::optional<CacheFolder> folder_;
  OpenFile file_, turns_;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  std::uint64_t next_ = 0, end_ = 0;  ///< What is left of this process's segment.
  std::uint64_t written_ = 0;
  std::optional<std::string> note_;
};

}  // namespace trainer
