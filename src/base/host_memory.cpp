#include "base/host_memory.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>

#include "base/control_groups.h"
#include "base/text.h"

namespace trainer {
namespace {

/// From a file with lines of a name and a number.
std::optional<std::int64_t> named_number(const Path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (word == name && file >> word) return parse_integer(word);
  }
  return std::nullopt;
}

struct GroupFiles {
  const char *limit, *used, *inactive_files, *active_files;
};
constexpr GroupFiles kVersion2{"memory.max", "memory.current", "inactive_file", "active_file"};
constexpr GroupFiles kVersion1{"memory.limit_in_bytes", "memory.usage_in_bytes",
                               "total_inactive_file", "total_active_file"};

std::int64_t room_in_group(const ControlGroup& group) {
  const GroupFiles& files = group.version == 2 ? kVersion2 : kVersion1;
  const auto limit = parse_integer(first_line(group.folder / files.limit));
  if (!limit) return INT64_MAX;
  // Cached files count as used, but give way. Those on tmpfs are not among them.
  std::int64_t used = parse_integer(first_line(group.folder / files.used)).value_or(0);
  for (const char* name : {files.inactive_files, files.active_files}) {
    used -= named_number(group.folder / "memory.stat", name).value_or(0);
  }
  return *limit - std::max<std::int64_t>(used, 0);
}

}  // namespace

std::size_t free_host_bytes(const Path& root) {
  const auto kibibytes = named_number(root / "proc/meminfo", "MemAvailable:");
  std::int64_t room = kibibytes ? *kibibytes * 1024 : INT64_MAX;
  for (const ControlGroup& group : control_groups("memory", root)) {
    room = std::min(room, room_in_group(group));
  }
  return static_cast<std::size_t>(std::max<std::int64_t>(room, 0));
}

}  // namespace trainer
