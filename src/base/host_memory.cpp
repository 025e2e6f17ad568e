#include "base/host_memory.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>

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
  const char *mount, *limit, *used, *inactive_files, *active_files;
};
constexpr GroupFiles kVersion2{"sys/fs/cgroup", "memory.max", "memory.current", "inactive_file",
                               "active_file"};
constexpr GroupFiles kVersion1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                               "memory.usage_in_bytes", "total_inactive_file", "total_active_file"};

std::int64_t room_in_group(const Path& root, const GroupFiles& files, Path group) {
  std::int64_t room = INT64_MAX;
  for (group = group.relative_path();; group = group.parent_path()) {
    const Path folder = root / files.mount / group;
    if (const auto limit = parse_integer(first_line(folder / files.limit))) {
      // Cached files count as used, but give way.
      std::int64_t used = parse_integer(first_line(folder / files.used)).value_or(0);
      for (const char* name : {files.inactive_files, files.active_files}) {
        used -= named_number(folder / "memory.stat", name).value_or(0);
      }
      room = std::min(room, *limit - std::max<std::int64_t>(used, 0));
    }
    if (group.empty()) return room;
  }
}

}  // namespace

std::size_t free_host_bytes(const Path& root) {
  const auto kibibytes = named_number(root / "proc/meminfo", "MemAvailable:");
  std::int64_t room = kibibytes ? *kibibytes * 1024 : INT64_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const Names fields = split(line, ':');  // Hierarchy, controllers, path.
    if (fields.size() < 3 || !(fields[1].empty() || fields[1] == "memory")) continue;
    room =
        std::min(room, room_in_group(root, fields[1].empty() ? kVersion2 : kVersion1, fields[2]));
  }
  return static_cast<std::size_t>(std::max<std::int64_t>(room, 0));
}

}  // namespace trainer
