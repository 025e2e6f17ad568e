#include "formats/manifest.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// Each entry starts its own line, so one that a full disk has cut short spoils no other.
constexpr const char* kManifestEntry = "\n{} {} {}";
constexpr std::string_view kManifestHeader =
    "# trainer wrote these files, and replaces them unasked while their checksums hold.";

/// A file that would take long to read is known by its time, so a copy of it counts as changed.
std::string checksum_of(const Path& path) {
  constexpr std::uint64_t kMostHashedBytes = 1 << 30, kBlockBytes = 1 << 20;
  const File file = File::open(path);
  const std::uint64_t size = file.size();
  if (size > kMostHashedBytes) {
    return fmt::format("{}@{}", size, fs::last_write_time(path).time_since_epoch().count());
  }
  std::uint64_t hash = stable_hash("");
  std::string block;
  for (std::uint64_t done = 0; done < size; done += block.size()) {
    block.resize(std::min(kBlockBytes, size - done));
    file.read_at(done, block.data(), block.size());
    hash = stable_hash(block, hash);
  }
  return fmt::format("{}:{:016x}", size, hash);
}

}  // namespace

/// In a shared folder the manifest may be another user's. Files then stay unlisted, which is safe.
class Manifest::Lock {
 public:
  explicit Lock(const Path& path) {
    constexpr int kFlags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    while ((descriptor_ = ::open(path.c_str(), kFlags, 0666)) >= 0) {
      ::flock(descriptor_, LOCK_EX);  // Some network file systems have none.
      struct stat held {
      }, named{};
      ::fstat(descriptor_, &held);
      is_writable_ = S_ISREG(held.st_mode);
      // Whoever held the lock may have put a shorter manifest in this one's place.
      if (::stat(path.c_str(), &named) == 0 && named.st_ino == held.st_ino) return;
      ::close(descriptor_);
    }
    // Any other cause, such as a full disk, is for the write to report.
    is_writable_ = errno != EACCES && errno != ELOOP;
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  bool is_writable() const { return is_writable_; }

 private:
  int descriptor_ = -1;
  bool is_writable_ = false;
};

Manifest::Manifest(Path folder)
    : folder_(std::move(folder)), path_(folder_ / kName), entries_(read()) {}

Manifest::~Manifest() {
  if (stale_ > 0) drop_stale_entries();
}

Manifest::Entries Manifest::read() const {
  Entries entries;
  if (std::error_code missing; !fs::is_regular_file(path_, missing)) return entries;
  std::ifstream stream(path_);
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    Entry entry;
    std::string name;
    words >> entry.checksum >> entry.label;
    if (std::getline(words.ignore(), name) && entry.checksum != "#") entries.emplace(name, entry);
  }
  return entries;
}

std::string Manifest::name_of(const Path& file) const {
  return fs::absolute(file).lexically_normal().lexically_relative(
      fs::absolute(folder_).lexically_normal());
}

std::optional<std::string> Manifest::label_of(const Path& file) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, end] = entries_.equal_range(name_of(file));
  if (first == end || !fs::is_regular_file(fs::symlink_status(file))) return std::nullopt;
  const std::string checksum = checksum_of(file);
  std::optional<std::string> label;
  for (auto entry = first; entry != end; ++entry) {
    if (entry->second.checksum == checksum) label = entry->second.label;
  }
  return label;
}

bool Manifest::lists(std::string_view label) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(
      entries_, [&](const auto& entry) { return entry.second.label.starts_with(label); });
}

void Manifest::append(const Entries& entries, const Lock& locked) {
  std::string text;
  for (const auto& [name, entry] : entries) {
    text += fmt::format(kManifestEntry, entry.checksum, entry.label, name);
    stale_ += entries_.erase(name);
    entries_.emplace(name, entry);
  }
  if (!locked.is_writable()) return;
  File manifest = File::append_to(path_);
  manifest.write(manifest.size() == 0 ? std::string(kManifestHeader) + text : text);
  manifest.sync();
}

void Manifest::commit(Replacement& replacement, const Path& file, const std::string& label) {
  constexpr std::size_t kStaleAllowance = 256;
  const Entry entry{checksum_of(replacement.draft()), label};
  const std::string name = name_of(file);
  const std::scoped_lock lock(mutex_);
  {
    const Lock locked(path_);
    append({{name, entry}}, locked);
    written_.erase(name);
    replacement.commit();
  }
  written_[name] = entry.checksum;
  if (stale_ > entries_.size() + kStaleAllowance) drop_stale_entries();
}

void Manifest::adopt(const std::vector<Path>& files, const std::string& label) {
  Entries entries;
  for (const Path& file : files) entries.emplace(name_of(file), Entry{checksum_of(file), label});
  const std::scoped_lock lock(mutex_);
  append(entries, Lock(path_));
}

void Manifest::drop_stale_entries() {
  stale_ = 0;
  try {
    const Lock locked(path_);
    if (!locked.is_writable()) return;
    Entries entries = read();
    for (const auto& [name, checksum] : written_) {
      // Entries after this object's are those of a process that has written the file since.
      const auto [first, end] = entries.equal_range(name);
      auto latest = first;
      for (auto entry = first; entry != end; ++entry) {
        if (entry->second.checksum == checksum) latest = entry;
      }
      entries.erase(first, latest);
    }
    std::string text(kManifestHeader);
    for (const auto& [name, entry] : entries) {
      if (!fs::exists(folder_ / name)) continue;
      text += fmt::format(kManifestEntry, entry.checksum, entry.label, name);
    }
    if (text.size() < fs::file_size(path_)) replace_file(path_, text);
  } catch (const std::exception&) {
    // The longer manifest proves as much.
  }
}

}  // namespace trainer
