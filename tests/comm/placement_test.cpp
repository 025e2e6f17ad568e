#include "comm/placement.h"

#include <random>
#include <set>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;

RankReports one_host(const std::vector<Names>& gpus) {
  RankReports ranks;
  for (const Names& visible : gpus) ranks.push_back({0, "n1", visible, "no driver"});
  return ranks;
}

TEST(Placement, RanksTakeTheirHostsGpusInOrder) {
  const Names both{"a", "b"};
  EXPECT_THAT(assign_gpus(one_host({both, both})), ElementsAre(0, 1));
  EXPECT_THAT(assign_gpus(one_host({{"a"}, {"b"}})), ElementsAre(0, 0));
  EXPECT_THAT(assign_gpus(one_host({both, {"b", "a"}})), ElementsAre(0, 0));
  EXPECT_THAT(assign_gpus(one_host({both, {"a"}})), ElementsAre(1, 0));
  EXPECT_THAT(assign_gpus({{0, "n1", both}, {1, "n2", both}, {0, "n1", both}, {1, "n2", both}}),
              ElementsAre(0, 0, 1, 1));
}

TEST(Placement, TooManyRanksAreRefusedWithTheCountThatFits) {
  const Names both{"a", "b"};
  EXPECT_THAT(refusal_of([&] {
                assign_gpus(one_host({both, both, both}));
              }),
              HasSubstr("mpirun -np 2,"));
  EXPECT_THAT(refusal_of([&] {
                assign_gpus({{0, "n1", {"a"}}, {0, "n1", {"a"}}, {2, "n2", both}});
              }),
              HasSubstr("-np 2 --map-by ppr:1:node"));
}

TEST(Placement, RandomVisibilityGivesDistinctGpusWheneverThatIsPossible) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<Names> gpus(3);
    for (Names& visible : gpus) {
      visible = {"a", "b", "c", "d"};
      std::ranges::shuffle(visible, random);
      visible.resize(1 + random() % 2);
    }
    bool possible = false;
    for (std::size_t pick = 0; pick < 8; ++pick) {
      const auto card = [&](std::size_t rank) {
        return gpus[rank][(pick >> rank) % 2 % gpus[rank].size()];
      };
      possible |= std::set{card(0), card(1), card(2)}.size() == 3;
    }
    std::vector<int> chosen;
    ASSERT_EQ(refusal_of([&] { chosen = assign_gpus(one_host(gpus)); }).empty(), possible);
    if (!possible) continue;
    ASSERT_EQ(
        (std::set{gpus[0].at(chosen[0]), gpus[1].at(chosen[1]), gpus[2].at(chosen[2])}.size()), 3U);
  }
}

TEST(Placement, RanksThatDisagreeOnTheDeviceAreRefused) {
  EXPECT_TRUE(all_have_gpus(one_host({{"a"}, {"b"}})));
  EXPECT_FALSE(all_have_gpus(one_host({{}, {}})));
  EXPECT_THAT(refusal_of([&] {
                all_have_gpus(one_host({{"a"}, {}}));
              }),
              HasSubstr("rank 1 (host n1) has none: no driver"));
}

TEST(Placement, ThreadsFollowTheMaskAndTheRanksThatShareIt) {
  const RankReport on_six{.cores = {0, 1, 2, 3, 4, 5}};
  EXPECT_EQ(thread_count({on_six}, 0, {}), 6);
  EXPECT_EQ(thread_count({on_six, on_six, on_six}, 1, {}), 2);
  EXPECT_EQ(thread_count(RankReports(8, on_six), 7, {}), 1);
  EXPECT_EQ(thread_count({{.cores = {0, 1}}, {.cores = {2, 3, 4}}}, 1, {}), 3);
  EXPECT_EQ(thread_count({on_six, {.host_id = 1, .cores = on_six.cores}}, 1, {}), 6);
  EXPECT_EQ(thread_count({on_six, on_six}, 0, 4.5), 2);
}

}  // namespace
}  // namespace trainer::testing
