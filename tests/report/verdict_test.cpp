#include "report/verdict.h"

#include <gmock/gmock.h>

namespace trainer {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using enum Cause;
using Spent = std::vector<std::pair<Cause, double>>;

/// Each rank's seconds as it counts them itself, for 1,000 samples.
Verdict verdict_on(const std::vector<Spent>& times, Circumstances run = {}) {
  std::vector<RankSummary> ranks;
  for (const Spent& spent : times) {
    RankSummary& rank =
        ranks.emplace_back(RankSummary{{"n" + std::to_string(ranks.size()), "cpu"}, 1000});
    for (const auto& [cause, seconds] : spent) rank.seconds[cause] = seconds;
  }
  separate_stragglers(ranks);
  if (run.steps == 0) run.steps = 20;
  return find_bottleneck(ranks, run);
}

TEST(Verdict, SmallLossesLeaveItAtCompute) {
  const Verdict verdict = verdict_on({{{compute, 80}, {input, 10}, {validation, 10}}});
  EXPECT_EQ(verdict.bottleneck, compute);
  EXPECT_DOUBLE_EQ(verdict.fractions[input], 0.1);
  EXPECT_DOUBLE_EQ(verdict.most_gain, 100.0 / 60);
}

TEST(Verdict, ARunThatMostlyComputesIsLimitedByThat) {
  const Verdict verdict = verdict_on({{{compute, 74}, {validation, 26}}});
  EXPECT_EQ(verdict.bottleneck, compute);
  EXPECT_THAT(verdict.finding, HasSubstr("validation, with 26%"));
}

TEST(Verdict, RanksThatShareCoresDoNotBlameTheNetwork) {
  const Spent spent{{compute, 45}, {communication, 55}};
  const Verdict verdict = verdict_on({spent, spent, spent, spent}, {.crowd = {"box", 4, 2}});
  EXPECT_EQ(verdict.bottleneck, compute);
  EXPECT_THAT(verdict.finding, HasSubstr("4 ranks share 2 cores on box"));
  EXPECT_THAT(verdict.advice, HasSubstr("2 ranks"));
}

TEST(Verdict, NoBatchIsLargerThanTheData) {
  const Spent spent{{compute, 10}, {communication, 90}};
  EXPECT_THAT(verdict_on({spent, spent}, {.batch_size = 32, .samples = 48}).advice,
              HasSubstr("--batch-size 48; at most 1.5x"));
  EXPECT_THAT(verdict_on({spent, spent}, {.batch_size = 64, .samples = 48}).advice,
              ::testing::Not(HasSubstr("--batch-size")));
}

TEST(Verdict, IsUnknownOnlyBelowTwentySteps) {
  EXPECT_FALSE(verdict_on({{{compute, 1}}}, {.steps = 19}).bottleneck);
  EXPECT_TRUE(verdict_on({{{compute, 1}}}, {.steps = 20}).bottleneck);
}

TEST(Verdict, StarvedGpusGetTheLaunchersFlag) {
  const Spent starved{{compute, 29}, {input, 71}};
  const Verdict verdict = verdict_on({starved, starved}, {.on_gpus = true,
                                                          .file_kind = "PNG",
                                                          .permitted_cores = 20,
                                                          .unbinding = "mpirun --bind-to none"});
  EXPECT_EQ(verdict.finding,
            "Limited by input: the GPUs wait 71% of the time, mostly for PNG decoding.");
  EXPECT_EQ(verdict.advice,
            "More GPUs will not help. Give each rank more cores (it has 1 of 20: mpirun --bind-to "
            "none); at most 3.4x.");
}

TEST(Verdict, ALoaderThatSleepsWaitsForTheDisk) {
  const Verdict verdict =
      verdict_on({{{compute, 1}, {input, 1}}}, {.file_kind = "JPG", .loader_busy_fraction = 0.1});
  EXPECT_THAT(verdict.finding + verdict.advice,
              AllOf(HasSubstr("the disk"), HasSubstr("trainer pack")));
}

TEST(Verdict, AWaitThatAllShareIsCommunication) {
  const Verdict verdict =
      verdict_on({{{compute, 48}, {communication, 52}}, {{compute, 50}, {communication, 50}}},
                 {.batch_size = 32});
  EXPECT_EQ(verdict.bottleneck, communication);
  EXPECT_THAT(verdict.advice, AllOf(HasSubstr("--batch-size 128"), HasSubstr("2.0x")));
}

TEST(Verdict, NoAdviceGainsMoreThanItAdds) {
  const Spent summing{{compute, 5}, {communication, 95}};
  EXPECT_DOUBLE_EQ(verdict_on({summing, summing}).most_gain, 4);
  const Spent starved{{compute, 5}, {input, 95}};
  EXPECT_DOUBLE_EQ(verdict_on({starved}, {.permitted_cores = 2, .unbinding = "flag"}).most_gain, 2);
}

TEST(Verdict, AWaitForOneRankNamesIt) {
  const Spent fast{{compute, 49}, {communication, 51}};
  const Verdict verdict = verdict_on({fast, {{compute, 98}, {communication, 2}}, fast});
  EXPECT_EQ(verdict.bottleneck, straggler);
  EXPECT_THAT(verdict.finding, AllOf(HasSubstr("rank 1 (host n1"), HasSubstr("50%")));
  // Shares of 2 : 1 : 2 would take 58.8 s in place of 98.
  EXPECT_NEAR(verdict.most_gain, 100 / 60.8, 1e-9);
}

TEST(Verdict, ARankThatIsLateForWantOfDataIsNoStraggler) {
  const Spent fed{{compute, 30}, {communication, 70}};
  EXPECT_EQ(verdict_on({fed, fed, {{compute, 30}, {input, 70}}}).bottleneck, input);
}

TEST(Verdict, ValidationCanBeSharedOnce) {
  const Spent spent{{compute, 20}, {validation, 80}};
  const Verdict verdict = verdict_on({spent, spent});
  EXPECT_EQ(verdict.bottleneck, validation);
  EXPECT_THAT(verdict.advice, AllOf(HasSubstr("--validate-on all"), HasSubstr("1.7x")));
  EXPECT_THAT(verdict_on({spent, spent}, {.validates_on_all = true}).advice,
              HasSubstr("fewer samples"));
}

TEST(Verdict, TinyStepsAreLimitedByTheirLaunch) {
  const Spent spent{{compute, 40}, {launch, 60}};
  const Verdict verdict = verdict_on({spent}, {.on_gpus = true});
  EXPECT_EQ(verdict.bottleneck, launch);
  EXPECT_THAT(verdict.advice, HasSubstr("--cuda-graph"));
  EXPECT_THAT(verdict_on({spent}, {.on_gpus = true, .replays_steps = true}).advice,
              HasSubstr("--batch-size"));
}

}  // namespace
}  // namespace trainer
