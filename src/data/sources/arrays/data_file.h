#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/files.h"
#include "data/cache/open_file.h"

namespace trainer {

/// A user's file that is read for as long as the run lasts, by what its header said at the start.
/// Once it has been saved again, reading it ends the run. Any thread may call it.
class DataFile {
 public:
  /// To be made before the header is read.
  explicit DataFile(Path path);

  const Path& path() const { return path_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(first_seen_.st_size); }
  /// Of its place, its size and its times.
  std::uint64_t stamp() const;

  void read_at(std::uint64_t offset, void* bytes, std::size_t count) const;
  /// For after a read by other means. A file that is only gone has changed nothing that is open.
  void require_unchanged() const;
  void require_in_place() const;
  /// The same but only now and then, where a copy is read and so nothing can be garbled.
  void glance() const;

 private:
  void require_same(const struct stat& now) const;
  [[noreturn]] void refuse_change() const;

  Path path_;
  struct stat first_seen_ {};
  mutable std::once_flag opened_;
  mutable OpenFile kept_;
  mutable std::atomic<std::int64_t> last_glance_ = 0;
};

using SharedDataFile = std::shared_ptr<const DataFile>;

/// A range of a user's file, or of a copy of it in the cache.
struct StoredBytes {
  SharedDataFile original;
  std::shared_ptr<const OpenFile> copy;
  std::uint64_t offset = 0;
  std::uint64_t count = 0;

  /// Up to the file's end.
  static StoredBytes of(const SharedDataFile& file, std::uint64_t offset = 0);
  StoredBytes after(std::uint64_t skipped) const;
  void read(std::uint64_t at, void* bytes, std::size_t wanted) const;
};

/// How many more files this process may open, once its limit has been raised as far as it goes.
std::int64_t spare_descriptors();
/// Files stay open while half of the limit is unused. The others are opened for each read: under a
/// shuffled order, no other policy opens fewer.
bool may_keep_file_open();

}  // namespace trainer
