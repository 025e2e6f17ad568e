#include "data/cache/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/host_memory.h"
#include "base/text.h"

namespace trainer {
namespace {

constexpr std::array<std::string_view, 3> kCacheExtensions{".samples", ".inflated", ".memo"};
constexpr mode_t kOthers = S_IRWXG | S_IRWXO;

std::string cache_file_name(CacheFolder::Kind kind, std::uint64_t key) {
  return fmt::format("{:016x}{}", key, kCacheExtensions.at(static_cast<std::size_t>(kind)));
}

struct CacheFile {
  std::string name;
  std::uint64_t bytes;
  std::pair<std::int64_t, std::int64_t> last_use;
};

/// Whatever else is in a folder that the user chose is neither counted nor touched.
std::vector<CacheFile> cache_files_in(const OpenFile& folder) {
  constexpr std::size_t kKeyLength = 16;
  const auto close_listing = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(
      ::fdopendir(::openat(folder.descriptor(), ".", O_RDONLY | O_CLOEXEC)));
  if (!listing) throw_errno();
  std::vector<CacheFile> files;
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    struct stat status {};
    if (name.size() > kKeyLength &&
        std::ranges::count(kCacheExtensions, name.substr(kKeyLength)) > 0 &&
        ::fstatat(folder.descriptor(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.push_back({std::string(name),
                       static_cast<std::uint64_t>(status.st_size),
                       {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
    }
  }
  return files;
}

std::uint64_t total_bytes_of(const std::vector<CacheFile>& files) {
  std::uint64_t bytes = 0;
  for (const CacheFile& file : files) bytes += file.bytes;
  return bytes;
}

void make_private_folders(const Path& path) {
  Path folder;
  for (const Path& name : path) {
    folder /= name;
    if (::mkdir(folder.c_str(), S_IRWXU) == 0) ::chmod(folder.c_str(), S_IRWXU);  // For any umask.
  }
}

OpenFile open_real_folder(const Path& path) {
  make_private_folders(path);
  return OpenFile(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool is_memory(const struct statfs& system) {
  return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

/// Of memory, only one of so many parts counts. A file system in it may claim more than there is,
/// or no size at all.
std::uint64_t space_in(const struct statfs& system, int parts) {
  const std::uint64_t space =
      system.f_blocks == 0 ? UINT64_MAX / 2 : system.f_bavail * system.f_bsize;
  return is_memory(system) ? std::min<std::uint64_t>(space, free_host_bytes() / parts) : space;
}

Path temporary_folder() { return environment("TMPDIR").value_or("/tmp"); }

bool is_private(const struct stat& status) {
  return status.st_uid == ::geteuid() && (status.st_mode & kOthers) == 0;
}

}  // namespace

CacheFolder::CacheFolder(const CacheSettings& settings) : path_(settings.folder) {
  if (!path_.has_filename()) path_ = path_.parent_path();  // A last slash would follow a link.
  if (!path_.empty()) folder_ = open_real_folder(path_);
  if (!folder_ || !is_private(folder_.status())) {
    if (path_.empty()) path_ = temporary_folder();
    path_ /= fmt::format("trainer-cache-{}", ::geteuid());
    folder_ = open_real_folder(path_);
    const int cause = errno;
    struct stat status {};
    if (!folder_ && ::lstat(path_.c_str(), &status) != 0) {
      throw std::runtime_error(fmt::format("{} cannot be made", path_.string()));
    }
    if (folder_) status = folder_.status();
    if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
      throw std::runtime_error(
          fmt::format("{} {}", path_.string(),
                      S_ISDIR(status.st_mode) ? "belongs to another user" : "is a link or a file"));
    }
    if (!folder_) throw std::system_error(cause, std::generic_category(), path_.string());
    if (!is_private(status)) ::fchmod(folder_.descriptor(), S_IRWXU);
  }
  struct statfs system {};
  ::fstatfs(folder_.descriptor(), &system);
  is_in_memory_ = is_memory(system);
  constexpr std::uint64_t kMostByDefault = std::uint64_t{64} << 30U;
  const std::uint64_t space = space_in(system, 1);
  limit_ = settings.bytes ? *settings.bytes : std::min(kMostByDefault, (space + used_bytes()) / 4);
}

bool CacheFolder::would_be_in_memory(const CacheSettings& settings) {
  Path path =
      std::filesystem::absolute(settings.folder.empty() ? temporary_folder() : settings.folder);
  struct statfs system {};
  while (::statfs(path.c_str(), &system) != 0 && path.has_relative_path()) {
    path = path.parent_path();
  }
  return is_memory(system);
}

std::uint64_t CacheFolder::used_bytes() const { return total_bytes_of(cache_files_in(folder_)); }

std::uint64_t CacheFolder::free_bytes() const {
  struct statfs system {};
  ::fstatfs(folder_.descriptor(), &system);
  return space_in(system, 2);
}

OpenFile CacheFolder::open_private(const std::string& name, bool creates) const {
  const auto open = [&] {
    return OpenFile(::openat(folder_.descriptor(), name.c_str(),
                             O_RDWR | O_NOFOLLOW | O_CLOEXEC | (creates ? O_CREAT : 0), 0600));
  };
  OpenFile file = open();
  // It may date from a time when the folder was open to others.
  if (file ? file.status().st_uid != ::geteuid() : errno == ELOOP || errno == EACCES) {
    if (::unlinkat(folder_.descriptor(), name.c_str(), 0) != 0 && errno != ENOENT) throw_errno();
    file = open();
  }
  if (!file && creates) throw_errno();
  if (file && (file.status().st_mode & ALLPERMS) != 0600) ::fchmod(file.descriptor(), 0600);
  return file;
}

OpenFile CacheFolder::open_in_use(Kind kind, std::uint64_t key, bool creates) const {
  OpenFile file = open_private(cache_file_name(kind, key), creates);
  if (!file) return file;
  ::flock(file.descriptor(), LOCK_SH);
  ::futimens(file.descriptor(), nullptr);
  return file;
}

OpenFile CacheFolder::create_nameless() const {
  OpenFile file(::openat(folder_.descriptor(), ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
  if (file) return file;
  // NFS has no such files. Should a kill leave this name, it is evicted as any other is.
  const OpenFile alone = lock();
  const std::string name = cache_file_name(Kind::copies, 0);
  file = open_private(name, true);
  ::unlinkat(folder_.descriptor(), name.c_str(), 0);
  return file;
}

OpenFile CacheFolder::lock() const {
  OpenFile file = open_private("samples.lock", true);
  ::flock(file.descriptor(), LOCK_EX);
  return file;
}

std::uint64_t CacheFolder::make_room(std::uint64_t wanted) const {
  std::vector<CacheFile> files = cache_files_in(folder_);
  std::ranges::sort(files, {}, &CacheFile::last_use);
  std::uint64_t used = total_bytes_of(files);
  for (const CacheFile& old : files) {
    if (used + wanted <= limit_) break;
    const OpenFile file = open_private(old.name, false);
    if (file && ::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 &&
        ::unlinkat(folder_.descriptor(), old.name.c_str(), 0) == 0) {
      used -= old.bytes;
    }
  }
  return limit_ - std::min(limit_, used);
}

}  // namespace trainer
