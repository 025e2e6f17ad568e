#include <gtest/gtest.h>

#include "base/host_memory.h"
#include "comm/cores.h"
#include "support/workspace.h"

namespace trainer::testing {
namespace {

TEST(ControlGroups, TheLeastLimitOnTheWayToTheRootHolds) {
  const Workspace root;
  EXPECT_EQ(processor_quota(root.folder()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pods/one.slice:cri:7/task\n");
  root.write("sys/fs/cgroup/pods/one.slice:cri:7/task/cpu.max", "max 100000\n");
  EXPECT_EQ(processor_quota(root.folder()), std::nullopt);
  root.write("sys/fs/cgroup/pods/one.slice:cri:7/cpu.max", "400000 100000\n");
  EXPECT_EQ(processor_quota(root.folder()), 4);
  root.write("sys/fs/cgroup/pods/cpu.max", "75000 50000\n");
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(processor_quota(root.folder()), 1.5);

  root.write("sys/fs/cgroup/pods/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pods/one.slice:cri:7/memory.max", "5000\n");
  root.write("sys/fs/cgroup/pods/one.slice:cri:7/memory.current", "3000\n");
  root.write("sys/fs/cgroup/pods/one.slice:cri:7/memory.stat",
             "file 3000\nshmem 2000\ninactive_file 1000\nactive_file 0\n");
  EXPECT_EQ(free_host_bytes(root.folder()), 3000U) << "files on tmpfs do not give way";
}

TEST(ControlGroups, AContainerOfVersion1SeesOnlyItsOwnBranch) {
  const Workspace root;
  root.write("proc/self/cgroup",
             "5:cpuset:/\n4:memory:/docker/7/job\n3:cpu,cpuacct:/docker/7/job/step\n");
  root.write("proc/self/mountinfo",
             "30 20 0:25 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
             "31 20 0:26 /docker/7 /groups/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
             "32 20 0:27 /docker/7 /groups/memory rw - cgroup cgroup rw,memory\n");
  for (const auto& [group, quota] : {std::pair{"", "600"}, {"job/", "200"}, {"job/step/", "-1"}}) {
    root.write(std::string("groups/cpu,cpuacct/") + group + "cpu.cfs_quota_us", quota);
    root.write(std::string("groups/cpu,cpuacct/") + group + "cpu.cfs_period_us", "100");
  }
  EXPECT_EQ(processor_quota(root.folder()), 2);
  root.write("groups/memory/memory.limit_in_bytes", "9000\n");
  root.write("groups/memory/job/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(free_host_bytes(root.folder()), 4000U);
}

}  // namespace
}  // namespace trainer::testing
