#include "data/cache/sample_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "data/cache/cache_folder.h"
#include "data/cache/sample_record.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".samples";
constexpr std::uint64_t kLargestSegment = 16U << 20U;

std::uint32_t checksum_of(std::uint64_t stamp, std::span<const std::byte> record) {
  return crc32_z(static_cast<std::uint32_t>(stamp), reinterpret_cast<const Bytef*>(record.data()),
                 record.size());
}

std::uint64_t size_of_file(int descriptor) {
  struct stat status {};
  ::fstat(descriptor, &status);
  return static_cast<std::uint64_t>(status.st_size);
}

File lock_folder(const Path& folder) {
  File file = File::append_to(folder / "samples.lock");
  file.lock();
  return file;
}

}  // namespace

struct SampleCache::Entry {
  std::uint64_t stamp = 0;
  std::uint64_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t checksum = 0;
};

SampleCache::SampleCache(const CacheSettings& settings, const std::string& identity,
                         std::int64_t samples) {
  try {
    folder_ = cache_folder_or_default(settings.folder);
    fs::create_directories(folder_);
    limit_ = settings.bytes ? *settings.bytes : default_cache_limit(folder_);
    path_ = folder_ / fmt::format("{:016x}{}",
                                  stable_hash(fmt::format("1 {} {}", samples, identity)), kEnding);
    const File lock = lock_folder(folder_);
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
    ::flock(descriptor_, LOCK_SH);
    ::futimens(descriptor_, nullptr);
    const std::uint64_t table = samples * sizeof(Entry);
    const std::uint64_t missing = table - std::min(table, size_of_file(descriptor_));
    if (make_cache_room(folder_, limit_, missing) < missing) throw std::length_error("it is full");
    if (missing > 0 && ::ftruncate(descriptor_, static_cast<off_t>(table)) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
  } catch (const std::exception& error) {
    stop(error.what());
  }
}

SampleCache::~SampleCache() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::optional<SampleCache::Entry> SampleCache::entry_of(std::int64_t index) const {
  Entry entry;
  const auto offset = static_cast<off_t>(index * sizeof entry);
  if (::pread(descriptor_, &entry, sizeof entry, offset) != sizeof entry) return std::nullopt;
  return entry.bytes > 0 ? std::optional(entry) : std::nullopt;
}

bool SampleCache::find(std::int64_t index, std::uint64_t stamp, Workbench& bench) const {
  const std::optional<Entry> entry = entry_of(index);
  if (!entry || entry->stamp != stamp) return false;
  if (entry->bytes > bench.record.capacity() && entry->bytes > size_of_file(descriptor_)) {
    return false;
  }
  bench.record.resize(entry->bytes);
  return ::pread(descriptor_, bench.record.data(), entry->bytes,
                 static_cast<off_t>(entry->offset)) == entry->bytes &&
         checksum_of(stamp, bench.record) == entry->checksum &&
         read_record(bench.record, bench.sample, bench.stored_size);
}

void SampleCache::keep(std::int64_t index, std::uint64_t stamp, Workbench& bench) {
  constexpr std::size_t kLargestRecord = 1U << 30U;
  if (bench.sample.memory().size() > kLargestRecord) return;
  const std::optional<Entry> old = entry_of(index);
  if (stopped_ && !old) return;
  write_record(bench.sample, bench.stored_size, bench.record);
  const auto bytes = static_cast<std::uint32_t>(bench.record.size());
  // Data that is copied afresh for each job takes its own old place.
  const bool fits = old && old->bytes == bytes && old->offset + bytes <= size_of_file(descriptor_);
  const std::optional<std::uint64_t> offset = fits ? old->offset : allocate(bytes);
  if (!offset) return;
  const Entry entry{stamp, *offset, bytes, checksum_of(stamp, bench.record)};
  errno = ENOSPC;  // A short write sets none.
  if (::pwrite(descriptor_, bench.record.data(), bytes, static_cast<off_t>(*offset)) != bytes ||
      ::pwrite(descriptor_, &entry, sizeof entry, static_cast<off_t>(index * sizeof entry)) !=
          sizeof entry) {
    stop(std::generic_category().message(errno));
  }
}

std::optional<std::uint64_t> SampleCache::allocate(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (stopped_ || (next_ + bytes > end_ && !grow(bytes))) return std::nullopt;
  written_ += bytes;
  return std::exchange(next_, next_ + bytes);
}

/// A file's length is its claim on the folder's limit, so that limit holds for all processes.
bool SampleCache::grow(std::uint64_t bytes) {
  try {
    const File lock = lock_folder(folder_);
    const std::uint64_t records =
        std::max<std::uint64_t>(std::min(written_ / 8, kLargestSegment) / bytes, 1);
    const std::uint64_t room = make_cache_room(folder_, limit_, records * bytes);
    if (room < bytes) throw std::length_error("it is full");
    const std::uint64_t start = size_of_file(descriptor_);
    const std::uint64_t end = start + std::min(records, room / bytes) * bytes;
    if (::ftruncate(descriptor_, static_cast<off_t>(end)) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
    if (start != end_) next_ = start;
    end_ = end;
  } catch (const std::exception& error) {
    stop(error.what());
  }
  return !stopped_;
}

void SampleCache::stop(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  if (stopped_.exchange(true)) return;
  note_ = fmt::format(
      "the cache{} takes no more samples ({}), so the rest are decoded in every epoch. See "
      "--cache-size and --cache-dir.",
      limit_ > 0 ? fmt::format(" of {} in {}", format_bytes(limit_), folder_.string()) : "", why);
}

std::optional<std::string> SampleCache::take_note() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(note_, std::nullopt);
}

}  // namespace trainer
