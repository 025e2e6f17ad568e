#include "data/cache/open_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace trainer {

void throw_errno() { throw std::system_error(errno, std::generic_category()); }

OpenFile& OpenFile::operator=(OpenFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

struct stat OpenFile::status() const {
  struct stat found {};
  ::fstat(descriptor_, &found);
  return found;
}

bool OpenFile::read_at(std::uint64_t offset, void* bytes, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, static_cast<char*>(bytes) + done, count - done,
                                static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got == 0) errno = ENODATA;
    if (got <= 0) return false;
    done += static_cast<std::size_t>(got);
  }
  return true;
}

void OpenFile::write_at(std::uint64_t offset, const void* bytes, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t put = ::pwrite(descriptor_, static_cast<const char*>(bytes) + done, count - done,
                                 static_cast<off_t>(offset + done));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) throw_errno();
    done += static_cast<std::size_t>(put);
  }
}

void OpenFile::resize(std::uint64_t bytes) const {
  if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) throw_errno();
}

OpenFile::Turn::Turn(const OpenFile& file, std::int64_t number)
    : descriptor_(file.descriptor_), number_(number) {
  set(F_WRLCK);
}

OpenFile::Turn::~Turn() { set(F_UNLCK); }

void OpenFile::Turn::set(short kind) const {
  if (descriptor_ < 0) return;
  struct flock range {};
  range.l_type = kind;
  range.l_start = number_;
  range.l_len = 1;
  ::fcntl(descriptor_, F_OFD_SETLKW, &range);
}

}  // namespace trainer
