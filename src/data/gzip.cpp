#include "data/gzip.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Reads gzipped and plain files alike.
class Inflater {
 public:
  explicit Inflater(const Path& path) : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) refuse("it cannot be opened");
  }

  /// Fewer only at the end of the file.
  std::string read(std::size_t count) {
    std::string bytes(count, '\0');
    const int got = gzread(file_.get(), bytes.data(), static_cast<unsigned>(count));
    int status = Z_OK;
    const std::string cause = gzerror(file_.get(), &status);
    if (status != Z_OK) refuse(split(cause, ':').back());
    bytes.resize(got);
    return bytes;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError(fmt::format("{} is damaged: {}.", path_.string(), cause),
                     "Download or copy it again.");
  }

 private:
  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

Path default_cache_folder() {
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

/// A changed file gets a new name, so a stale copy is never used.
std::string cache_name(const Path& path) {
  const std::string identity =
      fmt::format("{} {} {}", fs::canonical(path).string(), fs::file_size(path),
                  fs::last_write_time(path).time_since_epoch().count());
  return fmt::format("{:016x}.inflated", stable_hash(identity));
}

void inflate(const Path& from, const Path& to, std::uint64_t expected_bytes) {
  Inflater inflater(from);
  Replacement::remove_drafts(to);
  Replacement replacement(to);
  File copy = File::create(replacement.draft());
  std::uint64_t total = 0;
  constexpr std::size_t kPieceBytes = 1U << 20U;
  for (std::string piece;
       total <= expected_bytes && !(piece = inflater.read(kPieceBytes)).empty();) {
    copy.write(piece);
    total += piece.size();
  }
  if (total != expected_bytes) inflater.refuse("its length is not what its header says");
  replacement.commit();
}

}  // namespace

bool is_gzip_file(const Path& path) { return File::open(path).head(2) == "\x1f\x8b"; }

std::string inflated_head(const Path& path, std::size_t count) {
  return Inflater(path).read(count);
}

Path inflated_copy(const Path& path, std::uint64_t expected_bytes, const Path& cache_folder) {
  try {
    const Path folder = cache_folder.empty() ? default_cache_folder() : cache_folder;
    fs::create_directories(folder);
    Path copy = folder / cache_name(path);
    File turn = File::append_to(Path(copy).replace_extension(".lock"));
    turn.lock();
    if (!fs::exists(copy) || fs::file_size(copy) != expected_bytes) {
      inflate(path, copy, expected_bytes);
    }
    return copy;
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    throw InputError(current_error().what(),
                     fmt::format("Inflating {} needs {}. Choose another folder with --cache-dir.",
                                 path.string(), format_bytes(expected_bytes)));
  }
}

}  // namespace trainer
