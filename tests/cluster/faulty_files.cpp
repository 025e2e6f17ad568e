// Preloaded into a rank, it plays a file system in trouble:
//
//   BLOCK_READS_WHEN=FILE   once that exists, the loader's reads never return
//   SLOW_READS_WHEN=FILE    once that exists, each takes 25 ms
//   NO_FILE_LOCKS=1

#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace {

bool has_begun(const char* variable) {
  const char* marker = std::getenv(variable);
  return marker != nullptr && gettid() != getpid() && access(marker, F_OK) == 0;
}

}  // namespace

#pragma GCC visibility push(default)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  while (has_begun("BLOCK_READS_WHEN")) pause();
  if (has_begun("SLOW_READS_WHEN")) usleep(25'000);
  return syscall(SYS_pread64, descriptor, bytes, count, offset);
}

extern "C" int flock(int descriptor, int operation) noexcept {
  if (std::getenv("NO_FILE_LOCKS") == nullptr) {
    return static_cast<int>(syscall(SYS_flock, descriptor, operation));
  }
  errno = ENOSYS;
  return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#pragma GCC visibility pop
