#include "simulated_gpu/tests/simulated_run.h"
#include "support/memory_jobs.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

using SmallCards = SimulatedRun;

TEST_F(SmallCards, OffloadFitsADeepNetworkIntoAQuarterOfItsArena) {
  write_deep_job(*this, 8);
  const Names step{"job.yaml", "--max-steps", "1", "--precision", "fp32", "--out"};
  run(kNoLauncher, step + Names{"whole"});
  // cuBLAS's 4 MiB would dwarf a network that is small enough to simulate.
  const Config plan = parse_json(run(kNoLauncher, {"plan", "job.yaml", "--json"}).out);
  const std::int64_t arena = plan.at("ranks").items[0].at("activation_bytes").integer(1);
  const std::int64_t limit = planned_bytes(read_json("whole/summary.json")) - arena * 3 / 4;
  run(kNoLauncher,
      step + Names{"tight", "--recompute", "off", "--memory-limit", std::to_string(limit)});
  expect_within(read_json("tight/summary.json"), {limit});
  EXPECT_THAT(read("tight/train.log"), HasSubstr("offloading"));
  EXPECT_LE(error_of_change(*this, "tight", "whole", {"--max-steps", "1"}), 1e-6);
}

TEST_F(SmallCards, ThePlanKeepsToWhatNcclHasLeft) {
  write_deep_job(*this, 160);
  variables.insert(variables.end(), {"SIMULATED_GPUS=86:128,86:128", "SIMULATED_ARITHMETIC=off"});
  const auto planned = [&] {
    run(2, job({"--max-steps", "1", "--batch-size", "16", "--collectives", "nccl"}));
    return planned_bytes(read_json("gpu/summary.json"));
  };
  constexpr std::int64_t kLeft = 56 << 20;
  EXPECT_GT(planned(), kLeft);
  variables.emplace_back("SIMULATED_FAULTS=nccl-memory=36");  // For each of two communicators.
  EXPECT_LE(planned(), kLeft);
}

TEST_F(SmallCards, ThePlanAllowsForEachCommunicatorThatARunWouldOpen) {
  const auto reserve = [&](const Names& flags) {
    const Config plan =
        parse_json(run(kNoLauncher, Names{"plan", "job.yaml", "--json"} + flags).out);
    return plan.at("ranks").items[0].at("reserve_bytes").number() / (1 << 20);
  };
  EXPECT_EQ(reserve({}), 512);
  EXPECT_EQ(reserve({"--ranks", "2", "--batch-norm", "local"}), 512 + 660);
  EXPECT_EQ(reserve({"--ranks", "2"}), 512 + 2 * 660);
}

TEST_F(SmallCards, EachCardGetsTheShareThatItsMemoryHolds) {
  write_deep_job(*this, 160);
  variables.insert(variables.end(), {"SIMULATED_GPUS=86:128,86:176", "SIMULATED_ARITHMETIC=off"});
  const Outcome outcome = run(2, {"job.yaml", "--max-steps", "1", "--out", "gpu", "--recompute",
                                  "off", "--offload", "off", "--batch-size", "16"});
  const Config summary = read_json("gpu/summary.json");
  expect_within(summary, {128 << 20, 176 << 20});
  EXPECT_LT(summary.at("ranks").items[0].at("samples").integer(0),
            summary.at("ranks").items[1].at("samples").integer(0))
      << outcome.err;
}

}  // namespace
}  // namespace trainer::testing
