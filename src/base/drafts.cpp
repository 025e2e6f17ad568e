#include "base/drafts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/text.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftMark = ".draft-";

// A signal handler can reach only globals. A draft that finds no slot waits for the next sweep.
std::array<std::atomic<const char*>, 16> open_drafts;

/// Equal for processes that see each other's numbers.
const std::string& process_space() {
  static const std::string kSpace = [] {
    std::error_code unknown;
    const std::string place = first_line("/proc/sys/kernel/hostname") +
                              fs::read_symlink("/proc/self/ns/pid", unknown).string();
    return fmt::format("{:08x}", stable_hash(place) & 0xFFFFFFFFU);
  }();
  return kSpace;
}

std::string draft_prefix(const Path& destination) {
  constexpr std::size_t kLongestName = 200;
  return fmt::format(".{}{}", destination.filename().string().substr(0, kLongestName), kDraftMark);
}

bool is_abandoned(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename().string();
  const std::size_t mark = name.rfind(kDraftMark);
  if (!name.starts_with('.') || mark == std::string::npos) return false;
  // libzip adds an ending of its own.
  const Names writer = split(split(name.substr(mark + kDraftMark.size()) + ".", '.')[0], '-');
  const std::int64_t process = writer.empty() ? 0 : parse_integer(writer[0]).value_or(0);
  if (process <= 0) return false;
  if (writer.back() == process_space()) {
    return kill(static_cast<pid_t>(process), 0) != 0 && errno == ESRCH;
  }
  std::error_code gone;
  const fs::file_time_type written = entry.last_write_time(gone);
  return !gone && written < fs::file_time_type::clock::now() - std::chrono::hours(1);
}

}  // namespace

Path draft_path(const Path& destination) {
  const Path folder = destination.has_parent_path() ? destination.parent_path() : ".";
  return folder / fmt::format("{}{}-{}", draft_prefix(destination), getpid(), process_space());
}

bool is_draft_of(const Path& file, const Path& destination) {
  return file.filename().string().starts_with(draft_prefix(destination));
}

void remove_abandoned_drafts(const Path& folder) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (is_abandoned(entry)) unlink(entry.path().c_str());
  }
}

void remember_draft(const Path& draft) {
  for (std::atomic<const char*>& slot : open_drafts) {
    if (const char* free = nullptr; slot.compare_exchange_strong(free, draft.c_str())) return;
  }
}

void forget_draft(const Path& draft) {
  for (std::atomic<const char*>& slot : open_drafts) {
    if (const char* own = draft.c_str(); slot.compare_exchange_strong(own, nullptr)) return;
  }
}

void remove_open_drafts() {
  for (const std::atomic<const char*>& slot : open_drafts) {
    if (const char* draft = slot.load()) unlink(draft);
  }
}

}  // namespace trainer
