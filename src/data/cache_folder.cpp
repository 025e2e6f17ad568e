#include "data/cache_folder.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace trainer {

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
