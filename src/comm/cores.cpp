#include "comm/cores.h"

#include <fmt/format.h>
#include <sched.h>

#include <set>
#include <thread>

#include "base/control_groups.h"
#include "base/text.h"

namespace trainer {

std::vector<int> bound_cores() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const std::string siblings =
        first_line(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    const auto first = parse_integer(siblings.substr(0, siblings.find_first_of(",-")));
    cores.insert(static_cast<int>(first.value_or(cpu)));
  }
  return {cores.begin(), cores.end()};
}

std::vector<int> permitted_cores() {
  // A thread that asks for every processor is given those that its cpuset allows.
  std::vector<int> cores;
  std::thread([&] {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &all);
    sched_setaffinity(0, sizeof all, &all);
    cores = bound_cores();
  }).join();
  return cores;
}

std::optional<double> processor_quota(const Path& root) {
  std::optional<double> least;
  for (const auto& [folder, version] : control_groups("cpu", root)) {
    // Version 2 has "200000 100000" or "max 100000"; version 1 has two files, and -1 for no limit.
    const Names parts = version == 2 ? split(first_line(folder / "cpu.max"), ' ')
                                     : Names{first_line(folder / "cpu.cfs_quota_us"),
                                             first_line(folder / "cpu.cfs_period_us")};
    const auto quota = parse_number(join(parts, "/"));
    if (quota && *quota > 0) least = std::min(*quota, least.value_or(*quota));
  }
  return least;
}

}  // namespace trainer
