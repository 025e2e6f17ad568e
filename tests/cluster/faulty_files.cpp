// Preloaded into a rank, it plays a file system in trouble:
//
//   BLOCK_READS_WHEN=FILE   once that exists, the loader's reads never return
//   SLOW_READS_OF=WORD      each of its reads from a file with that in its path takes 25 ms, once
//                           the run has begun to write to the folder "run"
//   NO_FILE_LOCKS=1

#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

/// Null on the main thread, which looks through the data before the first step.
const char* for_the_loader(const char* variable) {
  return gettid() == getpid() ? nullptr : std::getenv(variable);
}

bool has_in_its_path(int descriptor, const char* word) {
  std::array<char, PATH_MAX> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
         std::strstr(path.data(), word) != nullptr;
}

}  // namespace

#pragma GCC visibility push(default)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  const char* marker = for_the_loader("BLOCK_READS_WHEN");
  while (marker != nullptr && access(marker, F_OK) == 0) pause();
  const char* word = for_the_loader("SLOW_READS_OF");
  if (word != nullptr && access("run/job.yaml", F_OK) == 0 && has_in_its_path(descriptor, word)) {
    usleep(25'000);
  }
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
