#include "data/cache/sample_cache.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/cache/bricks.h"
#include "data/shapes.h"

namespace trainer {

struct SampleCache::Entry {
  std::uint64_t stamp = 0;
  std::uint64_t offset = 0;
  std::array<std::uint32_t, 4> sizes{};
  std::array<std::uint32_t, 3> stored_size{};
  std::uint16_t rank = 0;
  std::uint16_t holds_bytes = 0;
  std::uint64_t checksum = 0;

  std::uint64_t expected_checksum(std::int64_t index) const {
    return stable_hash({reinterpret_cast<const char*>(this), offsetof(Entry, checksum)}, index + 1);
  }
  Shape shape() const { return {sizes.begin(), sizes.begin() + rank}; }
  Bricks bricks() const { return {shape(), holds_bytes != 0, checksum}; }
};

SampleCache::SampleCache(const CacheSettings& settings, const std::string& identity,
                         std::int64_t samples)
    : key_(stable_hash(fmt::format("2 {} {}", samples, identity))) {
  try {
    const CacheFolder& folder = folder_.emplace(settings);
    if (settings.is_read_only) {
      file_ = folder.find(CacheFolder::Kind::samples, key_);
      stopped_ = true;
    } else {
      create_table(folder, samples);
    }
  } catch (const std::runtime_error& error) {
    stop(error.what());
  }
}

void SampleCache::create_table(const CacheFolder& folder, std::int64_t samples) {
  const OpenFile lock = folder.lock();
  file_ = folder.open_or_create(CacheFolder::Kind::samples, key_);
  turns_ = folder.open_turns();
  const std::uint64_t table = samples * sizeof(Entry);
  const std::uint64_t missing = table - std::min(table, file_.size());
  if (folder.make_room(missing) < missing) throw std::runtime_error("it is full");
  if (missing > 0) file_.resize(table);
}

std::optional<SampleCache::Entry> SampleCache::entry_of(std::int64_t index) const {
  Entry entry;
  if (!file_.read_at(index * sizeof entry, &entry, sizeof entry)) return std::nullopt;
  return entry.checksum == entry.expected_checksum(index) ? std::optional(entry) : std::nullopt;
}

bool SampleCache::has(std::int64_t index, std::uint64_t stamp) const {
  const std::optional<Entry> entry = entry_of(index);
  return entry && entry->stamp == stamp;
}

bool SampleCache::find(std::int64_t index, std::uint64_t stamp, Scratch& scratch) const {
  return find_patch(index, stamp, Patch::all_of, scratch).has_value();
}

std::optional<Patch> SampleCache::find_patch(std::int64_t index, std::uint64_t stamp,
                                             const PatchChoice& choose, Scratch& scratch) const {
  const std::optional<Entry> entry = entry_of(index);
  if (!entry || entry->stamp != stamp) return std::nullopt;
  Patch patch = choose(without_last(entry->shape()));
  if (!entry->bricks().read(file_, entry->offset, patch, scratch.sample, scratch.record)) {
    return std::nullopt;
  }
  scratch.stored_size.assign(entry->stored_size.begin(),
                             entry->stored_size.begin() + entry->rank - 1);
  return patch;
}

bool SampleCache::keep(std::int64_t index, std::uint64_t stamp, Scratch& scratch) {
  const Shape& shape = scratch.sample.shape();
  ensure(is_spatial(shape) && scratch.stored_size.size() < 4, "an image or a volume is cached");
  const std::optional<Entry> old = entry_of(index);
  if (!turns_ || (stopped_ && !old)) return false;
  Entry entry{.stamp = stamp,
              .rank = static_cast<std::uint16_t>(shape.size()),
              .holds_bytes = scratch.sample.holds_bytes()};
  std::ranges::copy(shape, entry.sizes.begin());
  std::ranges::copy(scratch.stored_size, entry.stored_size.begin());
  const std::uint64_t bytes = entry.bricks().bytes();
  try {
    // Data that is copied afresh for each job takes its own old place.
    const bool fits = old && old->bricks().bytes() == bytes && old->offset + bytes <= file_.size();
    const std::optional<std::uint64_t> offset = fits ? old->offset : allocate(bytes);
    if (!offset) return false;
    entry.offset = *offset;
    entry.checksum = entry.expected_checksum(index);
    entry.bricks().write(scratch.sample, file_, entry.offset, scratch.record);
    file_.write_at(index * sizeof entry, &entry, sizeof entry);
    return true;
  } catch (const std::runtime_error& error) {
    stop(error.what());
    return false;
  }
}

std::optional<std::uint64_t> SampleCache::allocate(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (stopped_) return std::nullopt;
  if (next_ + bytes > end_) grow(bytes);
  written_ += bytes;
  return std::exchange(next_, next_ + bytes);
}

/// A file's length is its claim on the folder's limit, so that limit holds for all processes.
void SampleCache::grow(std::uint64_t bytes) {
  constexpr std::uint64_t kLargestSegment = 16U << 20U;
  const CacheFolder& folder = folder_.value();
  const OpenFile lock = folder.lock();
  const std::uint64_t records =
      std::max<std::uint64_t>(std::min(written_ / 8, kLargestSegment) / bytes, 1);
  const std::uint64_t allowed = folder.make_room(records * bytes);
  if (allowed < bytes) throw std::runtime_error("it is full");
  if (folder.free_bytes() < records * bytes) {
    throw std::runtime_error(folder.is_in_memory() ? "it lies in memory, which is running out"
                                                   : "its disk is full");
  }
  const std::uint64_t start = file_.size();
  const std::uint64_t end = start + std::min(records, allowed / bytes) * bytes;
  file_.resize(end);
  if (start != end_) next_ = start;
  end_ = end;
}

std::uint64_t SampleCache::room() const {
  if (!folder_) return 0;
  return std::min(folder_->limit() - std::min(folder_->limit(), file_.size()),
                  folder_->free_bytes());
}

OpenFile::Turn SampleCache::take_turn(std::int64_t index) const {
  if (stopped_) return {};
  return {turns_, static_cast<std::int64_t>(key_ >> 2U) + index};
}

void SampleCache::stop(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  if (stopped_.exchange(true)) return;
  note_ = fmt::format(
      "the cache{} takes no more samples ({}), so the rest are decoded in every epoch. See "
      "--cache-size and --cache-dir.",
      folder_
          ? fmt::format(" of {} in {}", format_bytes(folder_->limit()), folder_->path().string())
          : "",
      why);
}

std::optional<std::string> SampleCache::take_note() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(note_, std::nullopt);
}

}  // namespace trainer
