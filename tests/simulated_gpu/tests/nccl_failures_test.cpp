// Whole runs in which NCCL fails, often on one rank only, so that the other has to find out.

#include "simulated_gpu/tests/simulated_run.h"

namespace trainer::testing {
namespace {

class NcclFailure : public SimulatedRun {
 public:
  Outcome start_with(const std::string& fault, const Names& flags) const {
    return start_each({{}, {"SIMULATED_FAULTS=" + fault}}, job(fp32 + flags));
  }

  void expect_fallback(const Outcome& outcome, const std::string& cause) const {
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_THAT(outcome.err, HasSubstr("all-reduce goes through host memory and MPI"));
    EXPECT_LE(error_against_cpu(), 1e-4);
  }
};

TEST_F(NcclFailure, AtTheStartFallsBackToTheHost) {
  variables.emplace_back("SIMULATED_FAULTS=nccl-init-fails");
  const Outcome outcome = start(2, job(fp32 + Names{"--cuda-graph"}));
  expect_fallback(outcome, "NCCL failed while joining the ranks");
  EXPECT_THAT(outcome.err, HasSubstr("--cuda-graph is off"));
}

TEST_F(NcclFailure, AtTheStartIsAnErrorWhereNcclWasAskedFor) {
  variables.emplace_back("SIMULATED_FAULTS=nccl-init-fails");
  EXPECT_TRUE(fails_with(start(2, job({"--collectives", "nccl"})), 1,
                         {"NCCL failed", "NCCL_P2P_DISABLE=1", "NCCL_SOCKET_IFNAME"}));
}

TEST_F(NcclFailure, AHangAtTheStartEndsAtTheDeadline) {
  // MPI's start has the same deadline, so it cannot be much shorter on a busy machine.
  variables.emplace_back("TRAINER_CONNECT_TIMEOUT=4");
  expect_fallback(start_with("nccl-init-hangs", {}), "gave up waiting for NCCL after 4 s");
}

TEST_F(NcclFailure, WrongSumsAreFoundBeforeTheFirstStep) {
  expect_fallback(start_with("nccl-wrong-sums", {}), "a test all-reduce gave");
}

TEST_F(NcclFailure, WrongSumsOfABucketsSizeAreFoundToo) {
  // The first layer's 1.1 MiB are one bucket.
  write("wide.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 4000}},"
        " {Dense: {units: 3, activation: softmax}}]");
  EXPECT_TRUE(fails_with(
      start_with("nccl-wrong-sums=1100000", {"--model", "wide.yaml", "--collectives", "nccl"}), 1,
      {"a test all-reduce gave", "a newer NCCL"}));
}

TEST_F(NcclFailure, AVersionThatIsTooOldForTheCardsFallsBackToTheHost) {
  variables = variables + Names{"SIMULATED_GPUS=120,120", "SIMULATED_FAULTS=nccl-version=22501"};
  expect_fallback(start(2, job(fp32)), "needs NCCL 2.26 or newer, but 2.25.1 is loaded");
}

TEST_F(NcclFailure, Version226IsUsedInItsBlockingMode) {
  variables.emplace_back("SIMULATED_FAULTS=nccl-version=22602");
  run(2, job(fp32 + Names{"--collectives", "nccl", "--cuda-graph"}));
  EXPECT_LE(error_against_cpu(), 1e-4);
}

TEST_F(NcclFailure, ABlockingStartThatHangsEndsTheJobAtTheDeadline) {
  variables = variables + Names{"TRAINER_CONNECT_TIMEOUT=4",
                                "SIMULATED_FAULTS=nccl-version=22602,nccl-init-hangs"};
  EXPECT_TRUE(fails_with(start(2, job()), 1,
                         {"NCCL did not connect the ranks within 4 s", "--collectives mpi"}));
}

TEST_F(NcclFailure, MidRunEndsTheJobEvenIfTheAbortNeverReturns) {
  write("dense.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 3, activation: softmax}}]");
  EXPECT_TRUE(fails_with(start_with("nccl-error-at=7,nccl-abort-hangs", {"--model", "dense.yaml"}),
                         1, {"rank 1", "NCCL failed"}));
}

TEST_F(NcclFailure, MidRunEndsTheJobWithTwoCommunicators) {
  EXPECT_TRUE(fails_with(start_each({{"SIMULATED_FAULTS=nccl-error-at=11"}, {}}, job()), 1,
                         {"NCCL failed"}));
}

TEST_F(NcclFailure, MidRunEndsTheJobWhileGraphsLiveAndKeepsTheLastCheckpoint) {
  // After four test all-reduces, batch norm takes two a step: the eleventh is in the fourth step.
  const Outcome outcome = start_each({{"SIMULATED_FAULTS=nccl-error-at=11"}, {}},
                                     job(fp32 + Names{"--cuda-graph", "--checkpoint-every", "3"}));
  EXPECT_TRUE(fails_with(outcome, 1, {"NCCL failed", "NCCL_DEBUG=WARN"}));
  EXPECT_EQ(read_json("gpu/summary.json").at("status").text, "failed");
  EXPECT_LE(error_against_cpu({"--max-steps", "3"}), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
