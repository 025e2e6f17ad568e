#include "support/run_test.h"

namespace trainer::testing {
namespace {

using Hosts = RunTest;

TEST_F(Hosts, TwoGiveTheResultOfOne) {
  if (run_process(
          {"unshare", "--net", "--mount", "--uts", "ip", "link", "add", "br0", "type", "bridge"},
          folder())
          .code != 0) {
    GTEST_SKIP() << "Making network namespaces needs root and iproute2.";
  }
  write_small_job(33);
  const Names job{"job.yaml", "--epochs", "3", "--validation-split", "0.2", "--out"};
  const Outcome outcome =
      run_process(Names{source_file("tests/cluster/on_hosts.sh"), "2", mpirun_program(), "-H",
                        "n1:2,n2:2", trainer_program()} +
                      job + Names{"two"},
                  folder(), mpi_variables() + variables);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Config summary = read_json("two/summary.json");
  Names hosts;
  for (const Config& rank : summary.at("ranks").items) hosts.push_back(rank.at("host").text);
  EXPECT_THAT(hosts, ::testing::ElementsAre("n1", "n1", "n2", "n2"));

  run(1, job + Names{"one"});
  EXPECT_LE(relative_error(read_weights("two/last.h5"), read_weights("one/last.h5")), 1e-4);
  EXPECT_NEAR(read_column("two/history.csv", "val_loss").back(),
              read_column("one/history.csv", "val_loss").back(), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
