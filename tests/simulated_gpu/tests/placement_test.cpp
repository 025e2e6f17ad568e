// Which rank gets which card.

#include "simulated_gpu/tests/simulated_run.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class GpuPlacement : public SimulatedRun {
 public:
  const Names one_step = job({"--max-steps", "1"});
};

TEST_F(GpuPlacement, EachRankTouchesItsOwnCardAndTheFirstCarriesNothingExtra) {
  const Outcome outcome = run(4, job({"--validation", "held.h5", "--max-steps", "2"}));
  EXPECT_THAT(cards_used(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(outcome.err, Not(HasSubstr("To use them all")));
  const Config summary = read_json("gpu/summary.json");
  const std::vector<Config>& ranks = summary.at("ranks").items;
  for (const Config& rank : ranks) {
    EXPECT_EQ(rank.at("peak_bytes").text, ranks[0].at("peak_bytes").text);
  }
}

TEST_F(GpuPlacement, OneVisibleCardForEachTask) {
  const Outcome outcome =
      start_each({{"CUDA_VISIBLE_DEVICES=2"}, {"CUDA_VISIBLE_DEVICES=1"}}, one_step);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(cards_used(), ElementsAre(2, 1));
}

TEST_F(GpuPlacement, AReorderedSubset) {
  variables.emplace_back("CUDA_VISIBLE_DEVICES=3,1");
  run(2, one_step);
  EXPECT_THAT(cards_used(), ElementsAre(3, 1));
}

TEST_F(GpuPlacement, AListOfUuids) {
  variables.emplace_back("CUDA_VISIBLE_DEVICES=GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2,GPU-a0a0");
  run(2, one_step);
  EXPECT_THAT(cards_used(), ElementsAre(2, 0));
}

TEST_F(GpuPlacement, ListsInDifferentOrdersStillGiveDifferentCards) {
  const Outcome outcome =
      start_each({{"CUDA_VISIBLE_DEVICES=0,1"}, {"CUDA_VISIBLE_DEVICES=1,0"}}, one_step);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(cards_used(), ElementsAre(0, 1));
}

TEST_F(GpuPlacement, SlurmsLocalRankIsNotBelieved) {
  variables.emplace_back("SLURM_LOCALID=0");
  run(2, one_step);
  EXPECT_THAT(cards_used(), ElementsAre(0, 1));
}

TEST_F(GpuPlacement, MoreRanksThanCardsAreRefusedWithTheCountThatFits) {
  variables.emplace_back("SIMULATED_GPUS=86,86");
  EXPECT_TRUE(is_refused(start(3, one_step), {"3 ranks", "2 GPUs", "mpirun -np 2"}));
  EXPECT_THAT(cards_used(), IsEmpty());
}

TEST_F(GpuPlacement, TwoRanksThatSeeOnlyTheSameCardAreRefusedBeforeNccl) {
  EXPECT_TRUE(is_refused(
      start_each({{"CUDA_VISIBLE_DEVICES=1"}, {"CUDA_VISIBLE_DEVICES=GPU-a1"}}, one_step),
      {"1 GPU", "-np 1"}));
  EXPECT_THAT(cards_used(), IsEmpty());
}

TEST_F(GpuPlacement, RanksThatAreApartForNcclShareACardOnlyIfTheyMust) {
  const std::vector<Names> apart{{"NCCL_HOSTID=a"}, {"NCCL_HOSTID=b"}};
  EXPECT_EQ(start_each(apart, one_step).code, 0);
  EXPECT_THAT(cards_used(), ElementsAre(0, 1));
  const Names on_one = one_step + fp32 + Names{"--gpus", "0,", "--collectives", "nccl"};
  const Outcome shared = start_each(apart, on_one);
  ASSERT_EQ(shared.code, 0) << shared.err;
  EXPECT_THAT(shared.err, HasSubstr("ranks share a GPU"));
  EXPECT_THAT(cards_used(), ElementsAre(0, 0));
  EXPECT_LE(error_against_cpu({"--max-steps", "1"}), 1e-4);
  EXPECT_TRUE(is_refused(start_each({apart[0], apart[0]}, on_one), {"1 GPU"}));
}

TEST_F(GpuPlacement, RanksThatResolveAutoDifferentlyAreRefused) {
  EXPECT_TRUE(is_refused(start_each({{}, {"CUDA_VISIBLE_DEVICES="}}, one_step),
                         {"rank 0", "has a GPU", "rank 1", "has none", "--device cpu"}));
}

TEST_F(GpuPlacement, GpusStartsARankOnEachCardThatItNames) {
  variables.emplace_back("SIMULATED_GPUS=86,86,86");
  run(kNoLauncher, one_step + Names{"--gpus", "all"});
  EXPECT_THAT(cards_used(), ElementsAre(0, 1, 2));
  run(kNoLauncher, one_step + Names{"--gpus", "2"});
  EXPECT_THAT(cards_used(), ElementsAre(0, 1));
  run(kNoLauncher, one_step + Names{"--gpus", "0,2"});
  EXPECT_THAT(cards_used(), ElementsAre(0, 2));
  run(kNoLauncher, one_step + Names{"--gpus", "1,"});
  EXPECT_THAT(cards_used(), ElementsAre(1));
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, one_step + Names{"--gpus", "0,3"}), {"GPU 3", "3 GPUs"}));
}

TEST_F(GpuPlacement, UnusedCardsDrawTheCommandThatUsesThem) {
  const std::string alone = run(kNoLauncher, one_step).err;
  EXPECT_THAT(alone, HasSubstr("only 1 of the 4 GPUs"));
  EXPECT_THAT(alone, HasSubstr("--max-steps 1 --gpus all"));
  const std::string launched = run(2, one_step).err;
  EXPECT_THAT(launched, HasSubstr("only 2 of the 4 GPUs"));
  EXPECT_THAT(launched, HasSubstr("mpirun -np 4"));
}

}  // namespace
}  // namespace trainer::testing
