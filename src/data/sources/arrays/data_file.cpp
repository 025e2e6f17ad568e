#include "data/sources/arrays/data_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"

namespace trainer {
namespace {

bool is_same_time(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

std::int64_t descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_cur < limit.rlim_max && ::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
}

OpenFile open_to_read(const Path& path) {
  return OpenFile(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

std::int64_t spare_descriptors() {
  const std::int64_t limit = descriptor_limit();
  // A new descriptor gets the lowest number that is free.
  const OpenFile next(::open("/", O_PATH | O_CLOEXEC));
  return next ? limit - next.descriptor() : 0;
}

bool may_keep_file_open() { return 2 * spare_descriptors() > descriptor_limit(); }

DataFile::DataFile(Path path) : path_(std::move(path)) {
  File::open(path_);  // It has the best words for a missing or unreadable file.
  ::stat(path_.c_str(), &first_seen_);
}

std::uint64_t DataFile::stamp() const {
  std::error_code gone;
  return stable_hash(
      fmt::format("{} {} {} {} {} {}", std::filesystem::canonical(path_, gone).string(),
                  first_seen_.st_size, first_seen_.st_mtim.tv_sec, first_seen_.st_mtim.tv_nsec,
                  first_seen_.st_ctim.tv_sec, first_seen_.st_ctim.tv_nsec));
}

/// Not an InputError, which would pass for one bad sample that could be skipped.
void DataFile::refuse_change() const {
  throw Error(ExitCode::bad_input, path_.string() + " has changed since the run began.",
              "Save new data under another name while a run reads it. Start the run again, or "
              "restore the file and resume.");
}

void DataFile::require_same(const struct stat& now) const {
  if (now.st_size != first_seen_.st_size || !is_same_time(now.st_mtim, first_seen_.st_mtim)) {
    refuse_change();
  }
}

void DataFile::require_unchanged() const {
  struct stat now {};
  if (::stat(path_.c_str(), &now) == 0) require_same(now);
}

void DataFile::require_in_place() const {
  struct stat now {};
  if (::stat(path_.c_str(), &now) != 0) refuse_change();
  require_same(now);
}

void DataFile::glance() const {
  const std::int64_t tenths =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(100);
  if (last_glance_ == tenths) return;
  require_unchanged();
  last_glance_ = tenths;
}

void DataFile::read_at(std::uint64_t offset, void* bytes, std::size_t count) const {
  std::call_once(opened_, [&] {
    if (may_keep_file_open()) kept_ = open_to_read(path_);
  });
  const OpenFile passing = kept_ ? OpenFile() : open_to_read(path_);
  const OpenFile& file = kept_ ? kept_ : passing;
  if (!file && errno == ENOENT) refuse_change();
  const bool is_read = file && file.read_at(offset, bytes, count);
  const int cause = errno;
  if (file) {
    // A write sets the time before it changes a byte, so a look afterwards misses none.
    const struct stat now = file.status();
    require_same(now);
    // Another file may have taken its name.
    if (now.st_nlink == 0 || !is_same_time(now.st_ctim, first_seen_.st_ctim)) require_unchanged();
  }
  if (is_read) return;
  throw InputError(fmt::format("cannot read {} at byte {}: {}.", path_.string(), offset,
                               cause == ENODATA ? "the file ends there"
                                                : std::generic_category().message(cause)),
                   "Check that the file is whole, and that nothing changes it during the run.");
}

StoredBytes StoredBytes::of(const SharedDataFile& file, std::uint64_t offset) {
  return StoredBytes{file, nullptr, 0, file->size()}.after(offset);
}

StoredBytes StoredBytes::after(std::uint64_t skipped) const {
  return {original, copy, offset + skipped, count - std::min(count, skipped)};
}

void StoredBytes::read(std::uint64_t at, void* bytes, std::size_t wanted) const {
  if (!copy) return original->read_at(offset + at, bytes, wanted);
  original->glance();
  if (copy->read_at(offset + at, bytes, wanted)) return;
  throw RunError(fmt::format("cannot read the cache's copy of {}.", original->path().string()),
                 "Check the disk of --cache-dir, and start the run again.");
}

}  // namespace trainer
