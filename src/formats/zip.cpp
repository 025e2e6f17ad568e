#include "formats/zip.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "base/error.h"
#include "base/text.h"

namespace trainer {
namespace {

using Handle = std::unique_ptr<zip_t, void (*)(zip_t*)>;

[[noreturn]] void refuse(const std::string& what, const std::string& cause) {
  throw InputError(fmt::format("cannot read {}: {}.", what, cause),
                   "The file is damaged, cut short or still being written. Copy or save it again.");
}

[[noreturn]] void fail_to_write(const Path& path, const char* cause) {
  throw RunError(fmt::format("cannot write {}: {}.", path.string(), cause),
                 "Check the folder's permissions and its free space.");
}

zip_source_t* source_of(zip_t* archive, const ZipMember& member) {
  if (const auto* bytes = std::get_if<std::string>(&member.contents)) {
    return zip_source_buffer(archive, bytes->data(), bytes->size(), 0);
  }
  return zip_source_file(archive, std::get<Path>(member.contents).c_str(), 0, 0);
}

}  // namespace

struct ZipArchive::Library {
  Handle archive{nullptr, zip_discard};
  std::FILE* stream = nullptr;  ///< The archive owns it.
  std::mutex mutex;
};

/// One open entry. Entries share the file's position, so only one is open at a time.
class ZipArchive::Reader {
 public:
  Reader(const ZipArchive& zip, const Entry& entry)
      : lock_(zip.library_->mutex),
        what_(fmt::format("{} in {}", in_quotes(entry.name), zip.path_.string())),
        file_(zip_fopen_index(zip.library_->archive.get(), entry.index, 0), zip_fclose) {
    if (!file_) refuse(what_, zip_strerror(zip.library_->archive.get()));
  }

  /// Fewer only at the entry's end.
  std::string read(std::size_t count) {
    std::string bytes(count, '\0');
    const zip_int64_t got = zip_fread(file_.get(), bytes.data(), count);
    if (got < 0) refuse(what_, zip_file_strerror(file_.get()));
    bytes.resize(got);
    return bytes;
  }

  const std::string& what() const { return what_; }

 private:
  std::scoped_lock<std::mutex> lock_;
  std::string what_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
};

bool ZipArchive::has_signature(const File& file) {
  const std::string head = file.head(4);
  return head == "PK\3\4" || head == "PK\5\6";
}

ZipArchive::ZipArchive(const Path& path) : path_(path), library_(std::make_unique<Library>()) {
  File::open(path);  // It has the best words for a missing or unreadable file.
  library_->stream = std::fopen(path.c_str(), "rbe");
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_filep_create(library_->stream, 0, -1, &error);
  if (source != nullptr) library_->archive.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!library_->archive) {
    zip_source_free(source);
    refuse(path.string(), cause);
  }

  zip_t* archive = library_->archive.get();
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  if (count > kMaxEntries) {
    throw InputError(
        fmt::format("{} holds more than {} entries.", path.string(), with_commas(kMaxEntries)),
        "Unpack it, and give the folder.");
  }
  for (zip_int64_t i = 0; i < count; ++i) {
    zip_stat_t status;
    if (zip_stat_index(archive, i, 0, &status) != 0) refuse(path.string(), zip_strerror(archive));
    const bool stored =
        status.comp_method == ZIP_CM_STORE && status.encryption_method == ZIP_EM_NONE;
    entries_.push_back({status.name, status.size, stored, status.index});
  }
}

ZipArchive::~ZipArchive() = default;

const ZipArchive::Entry* ZipArchive::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry == entries_.end() ? nullptr : &*entry;
}

std::string ZipArchive::read(std::string_view name, std::uint64_t limit) const {
  const Entry* entry = find(name);
  if (entry == nullptr) {
    throw InputError(fmt::format("{} holds no {}.", path_.string(), in_quotes(name)),
                     "Check that it is the right file.");
  }
  if (entry->size > limit) {
    throw InputError(fmt::format("{} in {} is longer than {}.", in_quotes(name), path_.string(),
                                 format_bytes(limit)),
                     "Check that it is the right file.");
  }
  std::string bytes;
  stream(*entry, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string ZipArchive::head(const Entry& entry, std::size_t count) const {
  return Reader(*this, entry).read(std::min<std::uint64_t>(count, entry.size));
}

void ZipArchive::stream(const Entry& entry,
                        const std::function<void(std::string_view)>& take) const {
  constexpr std::size_t kPieceBytes = 1U << 20U;
  Reader reader(*this, entry);
  std::uint64_t total = 0;
  for (std::string piece; !(piece = reader.read(kPieceBytes)).empty();) {
    total += piece.size();
    if (total > entry.size) break;
    take(piece);
  }
  if (total != entry.size) refuse(reader.what(), "its length is not what the archive says");
}

std::optional<std::uint64_t> ZipArchive::offset_of(const Entry& entry) const {
  if (!entry.stored) return std::nullopt;
  // libzip does not tell, but its stream stands right behind the byte that it has just read.
  Reader reader(*this, entry);
  if (reader.read(1).empty()) return std::nullopt;
  return ::ftello(library_->stream) - 1;
}

void write_zip(const Path& path, const std::vector<ZipMember>& members) {
  File::create(path);
  Handle archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) fail_to_write(path, "no archive can be started there");
  for (const ZipMember& member : members) {
    zip_source_t* source = source_of(archive.get(), member);
    if (source == nullptr) fail_to_write(path, zip_strerror(archive.get()));
    const zip_int64_t index =
        zip_file_add(archive.get(), member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      fail_to_write(path, zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, member.deflated ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                             0);
  }
  if (zip_close(archive.get()) != 0) fail_to_write(path, zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing has freed it.
}

}  // namespace trainer
