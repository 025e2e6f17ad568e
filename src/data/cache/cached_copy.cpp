#include "data/cache/cached_copy.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/error.h"

namespace trainer {
namespace {

std::uint64_t key_of_part(const CopiedPart& part) {
  return stable_hash(fmt::format("{} {}", part.name, part.size), part.original->stamp());
}

std::shared_ptr<CopyFile> copy_file_for(std::uint64_t part, const SourceOptions& options) {
  return options.copies ? options.copies : std::make_shared<CopyFile>(part, options);
}

}  // namespace

void CopyWriter::write_at(std::uint64_t offset, std::string_view bytes) {
  const std::uint64_t megabytes = written_ >> 20U;
  written_ += bytes.size();
  file_.write_at(start_ + offset, bytes.data(), bytes.size());
  if (written_ >> 20U > megabytes) {
    options_.progress("MiB copied to the cache", static_cast<std::int64_t>(written_ >> 20U));
  }
}

struct CopyFile::Header {
  std::uint64_t part = 0, size = 0, checksum = 0;

  std::uint64_t expected_checksum() const { return stable_hash(std::to_string(size), part + 1); }
};

CopyFile::CopyFile(std::uint64_t key, const SourceOptions& options)
    : key_(key), settings_{options.cache_folder} {
  if (options.cache_bytes != UINT64_MAX) settings_.bytes = options.cache_bytes;
}

void CopyFile::look_for_new_copies(bool creates) {
  const CacheFolder& folder = folder_ ? *folder_ : folder_.emplace(settings_);
  if (!file_ || !*file_) {
    constexpr auto kKind = CacheFolder::Kind::copies;
    file_ = std::make_shared<const OpenFile>(creates ? folder.open_or_create(kKind, key_)
                                                     : folder.find(kKind, key_));
  }
  Header header;
  while (file_->read_at(end_, &header, sizeof header) &&
         header.checksum == header.expected_checksum() &&
         end_ + sizeof header + header.size <= file_->size()) {
    offsets_[header.part] = end_ + sizeof header;
    end_ += sizeof header + header.size;
  }
}

/// Without a limit from the user, copies may take the whole disk.
bool CopyFile::has_room_for(std::uint64_t size) const {
  // Another rank may be writing this very copy.
  const auto begun = static_cast<std::uint64_t>(file_->status().st_blocks) * S_BLKSIZE;
  return size <=
             settings_.bytes.value_or(UINT64_MAX) - std::min(end_, settings_.bytes.value_or(0)) &&
         size < folder_.value().free_bytes() + (begun - std::min(begun, end_));
}

bool CopyFile::can_take(std::uint64_t part, std::uint64_t size) {
  if (size > settings_.bytes.value_or(size)) return false;
  try {
    look_for_new_copies(false);
    return offsets_.contains(part) || has_room_for(size);
  } catch (const std::runtime_error&) {
    return false;
  }
}

bool CopyFile::announce(std::uint64_t part, std::uint64_t size) {
  if (!can_take(part, size)) return false;
  announced_ += size;
  return announced_ <= end_ || has_room_for(announced_ - end_);
}

StoredBytes CopyFile::find_or_write(std::uint64_t part, std::uint64_t size,
                                    const SourceOptions& options,
                                    const std::function<void(CopyWriter&)>& write) {
  look_for_new_copies(true);
  if (!offsets_.contains(part)) {
    const OpenFile::Turn turn(*file_, 0);
    look_for_new_copies(true);
    if (!offsets_.contains(part)) append(part, size, options, write);
  }
  return {nullptr, file_, offsets_.at(part), size};
}

void CopyFile::append(std::uint64_t part, std::uint64_t size, const SourceOptions& options,
                      const std::function<void(CopyWriter&)>& write) {
  const CacheFolder& folder = folder_.value();
  Header header{part, size};
  header.checksum = header.expected_checksum();
  const std::uint64_t start = end_ + sizeof header;
  file_->resize(end_);
  try {
    {
      const OpenFile lock = folder.lock();
      folder.make_room(sizeof header + size);
      if (!has_room_for(size)) throw std::runtime_error(folder.path().string() + " is full");
      file_->resize(start + size);
    }
    CopyWriter writer(*file_, start, options);
    write(writer);
    if (::fdatasync(file_->descriptor()) != 0 && errno != EINVAL) throw_errno();
    file_->write_at(end_, &header, sizeof header);
  } catch (const std::exception&) {
    file_->resize(end_);
    throw;
  }
  offsets_[part] = start;
  end_ = start + size;
}

bool can_cache_copy(const CopiedPart& part, const SourceOptions& options) {
  const std::uint64_t key = key_of_part(part);
  return copy_file_for(key, options)->can_take(key, part.size);
}

bool announce_copy(const CopiedPart& part, const SourceOptions& options) {
  const std::uint64_t key = key_of_part(part);
  return copy_file_for(key, options)->announce(key, part.size);
}

StoredBytes cached_copy(const CopiedPart& part, const SourceOptions& options,
                        const std::function<void(CopyWriter&)>& write) {
  const std::string need = fmt::format("{} needs {} in the cache, to be read in any order",
                                       part.original->path().string(), format_bytes(part.size));
  if (part.size > options.cache_bytes) {
    throw InputError(need + ".",
                     "Raise --cache-size, or save the arrays uncompressed and in C order.");
  }
  const auto write_unchanged = [&](CopyWriter& copy) {
    write(copy);
    part.original->require_unchanged();
  };
  try {
    const std::uint64_t key = key_of_part(part);
    StoredBytes bytes =
        copy_file_for(key, options)->find_or_write(key, part.size, options, write_unchanged);
    bytes.original = part.original;
    return bytes;
  } catch (const Error&) {
    part.original->require_unchanged();
    throw;
  } catch (const std::runtime_error& failure) {
    throw InputError(fmt::format("{}, but the cache cannot take it: {}.", need, failure.what()),
                     options.cache_bytes == UINT64_MAX
                         ? "Choose another folder with --cache-dir."
                         : "Raise --cache-size, or choose another folder with --cache-dir.");
  }
}

SourceOptions sharing_copies(const std::vector<Path>& files, SourceOptions options) {
  if (files.size() < 2) return options;
  std::uint64_t key = 0;
  for (const Path& file : files) {
    key = stable_hash(std::to_string(DataFile(file).stamp()), key);
    options.progress("files", &file - files.data());
  }
  options.copies = std::make_shared<CopyFile>(key, options);
  return options;
}

}  // namespace trainer
