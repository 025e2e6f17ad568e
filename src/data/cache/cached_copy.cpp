#include "data/cache/cached_copy.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "data/cache/cache_folder.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno() { throw std::system_error(errno, std::generic_category()); }

/// A changed file gets a new name, so a stale copy is never used.
Path path_of_copy(const Path& original, const std::string& part, const SourceOptions& options) {
  struct stat status {};
  ::stat(original.c_str(), &status);
  const std::string identity = fmt::format(
      "{} {} {} {} {} {} {}", fs::weakly_canonical(original).string(), part, status.st_size,
      status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  const Path folder = cache_folder_or_default(options.cache_folder);
  std::error_code reported_on_use;
  fs::create_directories(folder, reported_on_use);
  return folder / fmt::format("{:016x}.inflated", stable_hash(identity));
}

bool is_whole(const Path& copy, std::uint64_t size) {
  std::error_code missing;
  return fs::file_size(copy, missing) == size;
}

/// Without a limit from the user, a copy may take the whole disk, but old files still make way.
void make_room(const Path& folder, std::uint64_t size, std::uint64_t limit) {
  make_cache_room(folder, limit == UINT64_MAX ? default_cache_limit(folder) : limit, size);
}

/// Held while a copy is looked for or made.
File turn_for(const Path& copy) {
  File turn = File::append_to(Path(copy).replace_extension(".lock"));
  turn.lock();
  return turn;
}

}  // namespace

CopyWriter::CopyWriter(const Path& draft, std::uint64_t size, const SourceOptions& options)
    : descriptor_(-1), options_(options) {
  if (fs::space(draft.parent_path()).available < size) {
    throw std::system_error(ENOSPC, std::generic_category());
  }
  descriptor_ = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_with_errno();
}

CopyWriter::~CopyWriter() { ::close(descriptor_); }

void CopyWriter::write_at(std::uint64_t offset, std::string_view bytes) {
  const std::uint64_t megabytes = written_ >> 20U;
  written_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t done =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) fail_with_errno();
    bytes.remove_prefix(done);
    offset += done;
  }
  if (written_ >> 20U > megabytes) {
    options_.progress("MiB copied to the cache", static_cast<std::int64_t>(written_ >> 20U));
  }
}

bool can_cache_copy(const Path& original, const std::string& part, std::uint64_t size,
                    const SourceOptions& options) {
  if (size > options.cache_bytes) return false;
  const Path copy = path_of_copy(original, part, options);
  if (::access(copy.parent_path().c_str(), W_OK) != 0) return false;
  const File turn = turn_for(copy);
  return is_whole(copy, size) || size < fs::space(copy.parent_path()).available;
}

File cached_copy(const Path& original, const std::string& part, std::uint64_t size,
                 const SourceOptions& options, const std::function<void(CopyWriter&)>& write) {
  const std::string need = fmt::format("{} needs {} in the cache, to be read in any order",
                                       original.string(), format_bytes(size));
  if (size > options.cache_bytes) {
    throw InputError(need + ".",
                     "Raise --cache-size, or save the arrays uncompressed and in C order.");
  }
  const Path copy = path_of_copy(original, part, options);
  try {
    const File turn = turn_for(copy);
    if (!is_whole(copy, size)) {
      Replacement::remove_drafts(copy);
      make_room(copy.parent_path(), size, options.cache_bytes);
      Replacement replacement(copy);
      CopyWriter writer(replacement.draft(), size, options);
      write(writer);
      replacement.commit();
    }
    std::error_code ignored;
    fs::last_write_time(copy, fs::file_time_type::clock::now(), ignored);
    return File::open(copy);
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& failure) {
    throw InputError(fmt::format("{}, but {} cannot take it: {}", need, copy.parent_path().string(),
                                 failure.what()),
                     "Choose another folder with --cache-dir.");
  }
}

}  // namespace trainer
