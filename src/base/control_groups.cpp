#include "base/control_groups.h"

#include <algorithm>
#include <fstream>

#include "base/text.h"

namespace trainer {
namespace {

/// A container often sees only its own branch of a hierarchy.
struct GroupMount {
  Path folder;
  Path branch = "/";
};

bool lists_controller(std::string_view list, std::string_view controller) {
  return std::ranges::count(split(list, ','), controller) > 0;
}

GroupMount mount_of(std::string_view controller, int version, const Path& group, const Path& root) {
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // Two numbers, the device, the branch and the folder; at the end its type, source and options.
    const Names fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields.end()[-3];
    const bool is_meant = version == 2
                              ? type == "cgroup2"
                              : type == "cgroup" && lists_controller(fields.back(), controller);
    if (is_meant && !group.lexically_relative(fields[3]).native().starts_with("..")) {
      return {fields[4], fields[3]};
    }
  }
  return {Path("/sys/fs/cgroup") / (version == 2 ? "" : controller)};
}

}  // namespace

std::vector<ControlGroup> control_groups(std::string_view controller, const Path& root) {
  std::vector<ControlGroup> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // A number, the controllers, and a path that may have colons itself.
    const Names fields = split(line, ':');
    if (fields.size() < 3 || !(fields[1].empty() || lists_controller(fields[1], controller))) {
      continue;
    }
    const int version = fields[1].empty() ? 2 : 1;
    const Path group = line.substr(fields[0].size() + fields[1].size() + 2);
    const GroupMount mount = mount_of(controller, version, group, root);
    Path folder = root / mount.folder.relative_path();
    groups.push_back({folder, version});
    for (const Path& name : group.lexically_relative(mount.branch)) {
      if (name == "." || name == "..") break;
      groups.push_back({folder /= name, version});
    }
  }
  return groups;
}

}  // namespace trainer
