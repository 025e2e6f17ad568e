#include "data/cache/cache_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/error.h"
#include "base/text.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Whatever else is in a folder that the user chose is neither counted nor touched.
struct Inventory {
  explicit Inventory(const Path& folder) {
    std::error_code gone;
    for (const fs::directory_entry& file : fs::directory_iterator(folder, gone)) {
      const Path ending = file.path().extension();
      if (file.path().stem().string().size() != 16) continue;
      if (ending != ".samples" && ending != ".inflated" && ending != ".copy") continue;
      const std::uint64_t size = file.file_size(gone);
      if (gone) continue;
      bytes += size;
      by_last_use.emplace(file.last_write_time(gone), std::pair(file.path(), size));
    }
  }

  std::uint64_t bytes = 0;
  std::multimap<fs::file_time_type, std::pair<Path, std::uint64_t>> by_last_use;
};

/// A process holds a shared lock on each file that it uses.
bool remove_if_unused(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool removed = ::flock(descriptor, LOCK_EX | LOCK_NB) == 0 && ::unlink(path.c_str()) == 0;
  ::close(descriptor);
  return removed;
}

}  // namespace

std::uint64_t make_cache_room(const Path& folder, std::uint64_t limit, std::uint64_t wanted) {
  Inventory inventory(folder);
  for (const auto& [time, file] : inventory.by_last_use) {
    if (inventory.bytes + wanted <= limit) break;
    if (remove_if_unused(file.first)) inventory.bytes -= file.second;
  }
  return limit - std::min(limit, inventory.bytes);
}

std::uint64_t default_cache_limit(const Path& folder) {
  constexpr std::uint64_t kMost = std::uint64_t{64} << 30U;
  return std::min<std::uint64_t>(kMost,
                                 (fs::space(folder).available + Inventory(folder).bytes) / 4);
}

Path cache_folder_or_default(const Path& chosen) {
  if (!chosen.empty()) return chosen;
  Path folder =
      Path(environment("TMPDIR").value_or("/tmp")) / fmt::format("trainer-cache-{}", geteuid());
  ::mkdir(folder.c_str(), 0700);
  // Everyone can write beside it, so make sure that it is really this user's.
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid()) {
    throw InputError(fmt::format("cannot use {} as a private cache folder.", folder.string()),
                     "Choose another with --cache-dir.");
  }
  return folder;
}

}  // namespace trainer
