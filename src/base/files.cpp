#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <utility>

#include "base/drafts.h"
#include "base/error.h"

namespace trainer {
namespace {

std::string last_cause() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_write(const Path& path) {
  throw RunError(fmt::format("cannot write {}: {}.", path.string(), last_cause()),
                 "Check the folder's permissions and its free space.");
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

}  // namespace

File File::open(const Path& path) {
  // O_NONBLOCK, so that a named pipe is refused below and not waited for.
  File file(path, ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.descriptor_ < 0) {
    const bool missing = errno == ENOENT;
    throw InputError(fmt::format("cannot open {}: {}.", path.string(), last_cause()),
                     missing ? "Check the path. In a job file, paths are relative to that file."
                             : "Check the path and its permissions.");
  }
  if (!std::filesystem::is_regular_file(path)) {
    const bool folder = std::filesystem::is_directory(path);
    throw InputError(fmt::format("{} is {}.", path.string(), folder ? "a folder" : "not a file"),
                     "Give the path of a regular file.");
  }
  return file;
}

File File::open_for_writing(const Path& path, int flags) {
  File file(path, ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
  if (file.descriptor_ < 0) fail_to_write(path);
  return file;
}

File File::create(const Path& path) { return open_for_writing(path, O_TRUNC); }
File File::append_to(const Path& path) { return open_for_writing(path, O_APPEND); }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status {};
  ::fstat(descriptor_, &status);
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read_at(std::uint64_t offset, void* bytes, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, static_cast<char*>(bytes) + done, count - done,
                                static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) {
      throw InputError(fmt::format("cannot read {} at byte {}: {}.", path_.string(), offset + done,
                                   got == 0 ? "the file ends there" : last_cause()),
                       "Check that the file is whole, and that nothing changes it during the run.");
    }
    done += static_cast<std::size_t>(got);
  }
}

std::string File::head(std::size_t count) const {
  std::string bytes(std::min<std::uint64_t>(count, size()), '\0');
  read_at(0, bytes.data(), bytes.size());
  return bytes;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write(path_);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void File::sync() {
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write(path_);
}

void File::evict() {
  sync();
  ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

void File::lock() const { ::flock(descriptor_, LOCK_EX); }

Replacement::Replacement(Path destination)
    : destination_(std::move(destination)), draft_(draft_path(destination_)) {
  remember_draft(draft_);
}

Replacement::~Replacement() {
  ::unlink(draft_.c_str());
  forget_draft(draft_);
}

void Replacement::commit() {
  // A draft that has vanished must not come back empty.
  if (::access(draft_.c_str(), F_OK) != 0) fail_to_write(destination_);
  File::append_to(draft_).sync();
  if (::rename(draft_.c_str(), destination_.c_str()) != 0) fail_to_write(destination_);
  // The new name survives a power cut only once the folder is synced too.
  const int folder = ::open(folder_of(destination_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder >= 0) {
    ::fsync(folder);
    ::close(folder);
  }
}

void Replacement::remove_drafts(const Path& destination) {
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(destination))) {
    if (is_draft_of(entry.path(), destination)) ::unlink(entry.path().c_str());
  }
}

void replace_file(const Path& path, std::string_view contents) {
  Replacement replacement(path);
  File::create(replacement.draft()).write(contents);
  replacement.commit();
}

Path module_path(const std::string& name) {
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return std::filesystem::exists(folder / name) ? folder / name
                                                : folder.parent_path() / "lib" / "trainer" / name;
}

std::string first_line(const Path& path) {
  std::ifstream stream(path);
  std::string line;
  std::getline(stream, line);
  return line;
}

}  // namespace trainer
