#include "checkpoint/folder_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace trainer {
namespace {

using namespace std::chrono_literals;

/// Ranks outlive a killed mpirun by a second.
constexpr double kDyingSeconds = 3;
constexpr double kListeningSeconds = 5;

/// The lock's file is written over and removed, so it must not be another program's. A power cut
/// may have left zeros in it.
void require_heartbeat_or_nothing(const Path& path) {
  const std::string line = first_line(path);
  const Names parts = split(line, ',');
  if (line.empty() || line[0] == '\0' || (parts.size() == 3 && parse_integer(parts[1]))) return;
  throw InputError(path.string() + " is not trainer's, and the run would replace it.",
                   "Move it out of the folder, or choose another --out.");
}

}  // namespace

FolderLock::FolderLock(const Path& folder) : path_(folder / ".lock") {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  host_ = name.data();
  require_heartbeat_or_nothing(path_);
  require_no_heartbeat(lock_file());
  beat(0);
  heart_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    for (std::int64_t count = 1; !closing_.wait_for(lock, 1s, [&] { return is_closing_; });) {
      beat(count++);
    }
  });
}

FolderLock::~FolderLock() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  closing_.notify_one();
  heart_.join();
  ::unlink(path_.c_str());
  ::close(descriptor_);
}

bool FolderLock::lock_file() {
  for (const Stopwatch waited; waited.seconds() < kDyingSeconds;
       std::this_thread::sleep_for(50ms)) {
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) {
      throw InputError(fmt::format("cannot write in {}: {}.", path_.parent_path().string(),
                                   std::generic_category().message(errno)),
                       "Choose a folder for --out that you can write to.");
    }
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
      // Its last owner may have removed the file since it was opened.
      struct stat status {};
      if (::fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return true;
    } else if (errno != EWOULDBLOCK) {
      return false;
    }
    ::close(descriptor_);
  }
  refuse();
}

void FolderLock::require_no_heartbeat(bool is_locked) const {
  const std::string first = first_line(path_);
  if (first.empty() || (is_locked && split(first, ',')[0] == host_)) return;
  for (const Stopwatch waited; waited.seconds() < kListeningSeconds;) {
    std::this_thread::sleep_for(200ms);
    const std::string now = first_line(path_);
    if (!now.empty() && now != first) refuse();
  }
}

void FolderLock::beat(std::int64_t count) const {
  const std::string line = fmt::format("{}, {}, {}\n", host_, ::getpid(), count);
  // Only synced bytes reach another NFS client. A full disk is for the checkpoint to report.
  if (::pwrite(descriptor_, line.data(), line.size(), 0) > 0) ::fdatasync(descriptor_);
}

void FolderLock::refuse() const {
  const Names owner = split(first_line(path_), ',');
  throw InputError(
      fmt::format("{} is in use by a running job{}.", path_.parent_path().string(),
                  owner.size() < 2 ? "" : fmt::format(": process {} on {}", owner[1], owner[0])),
      "Wait for that job or end it, or choose another --out.");
}

}  // namespace trainer
