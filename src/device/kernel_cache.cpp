#include "device/kernel_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "base/text.h"

namespace trainer {
namespace {

constexpr const char* kEntryExtension = ".kernel";

/// An entry is the checksum of the rest, the whole key, a zero and the value.
std::string entry_contents(const std::string& key, std::string_view value) {
  const std::string rest = fmt::format("{}{}{}", key, '\0', value);
  return fmt::format("{:016x}{}", stable_hash(rest), rest);
}

std::string make_private_folder(const Path& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  struct stat status {};
  if ((::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      ::stat(folder.c_str(), &status) != 0) {
    return std::generic_category().message(errno);
  }
  if (!S_ISDIR(status.st_mode)) return "it is not a folder";
  if (status.st_uid != ::geteuid()) return "it belongs to another user";
  return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ? "others may write to it" : "";
}

}  // namespace

Path KernelCache::default_folder() {
  if (const auto chosen = environment("TRAINER_KERNEL_CACHE")) return *chosen;
  const Path home = environment("HOME").value_or("/");
  return Path(environment("XDG_CACHE_HOME").value_or(home / ".cache")) / "trainer" / "kernels";
}

KernelCache::KernelCache(Path folder, std::uint64_t most_bytes)
    : folder_(folder.has_filename() ? std::move(folder) : folder.parent_path()),
      most_bytes_(most_bytes),
      flaw_(make_private_folder(folder_)) {}

Path KernelCache::entry_for(const std::string& key) const {
  return folder_ / fmt::format("{:016x}{}", stable_hash(key), kEntryExtension);
}

std::optional<std::string> KernelCache::find(const std::string& key) const {
  if (!flaw_.empty()) return std::nullopt;
  const Path entry = entry_for(key);
  std::ostringstream stream;
  stream << std::ifstream(entry, std::ios::binary).rdbuf();
  const std::string contents = std::move(stream).str();
  std::string value = contents.substr(std::min(entry_contents(key, "").size(), contents.size()));
  if (contents != entry_contents(key, value)) return std::nullopt;
  ::utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
  return value;
}

void KernelCache::keep(const std::string& key, const std::string& value) {
  if (!flaw_.empty()) return;
  // The draft has an entry's extension, so `trim` clears away what a killed process leaves.
  std::string draft = folder_ / fmt::format("draft-XXXXXX{}", kEntryExtension);
  const int file =
      ::mkostemps(draft.data(), static_cast<int>(std::strlen(kEntryExtension)), O_CLOEXEC);
  if (file < 0) {
    write_error_ = errno;
    return;
  }
  const std::string contents = entry_contents(key, value);
  errno = ENOSPC;  // A short write sets none.
  const bool is_whole = ::write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (::close(file) != 0 || !is_whole || std::rename(draft.c_str(), entry_for(key).c_str()) != 0) {
    write_error_ = errno;
    ::unlink(draft.c_str());
  }
  has_grown_ = true;
}

void KernelCache::trim() {
  constexpr std::uint64_t kDiskBlock = 4096;
  if (!has_grown_.exchange(false)) return;
  std::multimap<std::filesystem::file_time_type, std::pair<Path, std::uint64_t>, std::greater<>>
      newest_first;
  std::error_code gone;
  for (const auto& file : std::filesystem::directory_iterator(folder_, gone)) {
    if (file.path().extension() != kEntryExtension) continue;
    const std::uint64_t bytes = std::max<std::uint64_t>(file.file_size(gone), kDiskBlock);
    if (!gone) newest_first.emplace(file.last_write_time(gone), std::pair(file.path(), bytes));
  }
  std::uint64_t bytes = 0;
  for (const auto& [time, file] : newest_first) {
    bytes += file.second;
    if (bytes > most_bytes_) ::unlink(file.first.c_str());
  }
}

std::optional<std::string> KernelCache::notice() const {
  if (flaw_.empty() && write_error_ == 0) return std::nullopt;
  return fmt::format(
      "kernels cannot be kept in {} ({}), so each run compiles and checks them again. Name another "
      "folder in TRAINER_KERNEL_CACHE.",
      folder_.string(), flaw_.empty() ? std::generic_category().message(write_error_) : flaw_);
}

}  // namespace trainer
