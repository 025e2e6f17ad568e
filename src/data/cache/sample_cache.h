#pragma once

// Decoded samples on the node's disk, one file for each array, shared by ranks and by runs:
//
//     | an entry for each sample: stamp, place, checksum | segments of records ... |
//
// Nothing in it is trusted, so nothing needs a lock or a sync: an entry that a kill or a full disk
// has torn, or whose file has changed, is just a miss. Only making room takes the folder's lock.

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "base/files.h"
#include "data/workbench.h"

namespace trainer {

struct CacheSettings {
  Path folder;                         ///< Empty for the default.
  std::optional<std::uint64_t> bytes;  ///< For the whole folder. Zero turns the cache off.
};

class SampleCache {
 public:
  /// `identity` holds all, beside a sample's stamp, that its decoded form depends on.
  SampleCache(const CacheSettings& settings, const std::string& identity, std::int64_t samples);
  SampleCache(const SampleCache&) = delete;
  SampleCache& operator=(const SampleCache&) = delete;
  ~SampleCache();

  /// Both move the bench's sample and its stored size. Any thread may call them.
  bool find(std::int64_t index, std::uint64_t stamp, Workbench& bench) const;
  /// A cache that is full keeps what it has: under a shuffled order, no other policy hits more.
  void keep(std::int64_t index, std::uint64_t stamp, Workbench& bench);

  /// Why it has stopped growing, once.
  std::optional<std::string> take_note();

 private:
  struct Entry;
  std::optional<Entry> entry_of(std::int64_t index) const;
  std::optional<std::uint64_t> allocate(std::uint64_t bytes);
  bool grow(std::uint64_t bytes);
  void stop(const std::string& why);

  Path folder_, path_;
  std::uint64_t limit_ = 0;
  int descriptor_ = -1;
  std::atomic<bool> stopped_ = false;
  std::recursive_mutex mutex_;
  std::uint64_t next_ = 0, end_ = 0;  ///< What is left of this process's segment.
  std::uint64_t written_ = 0;
  std::optional<std::string> note_;
};

}  // namespace trainer
