#include "comm/stall.h"

#include <gmock/gmock.h>

namespace trainer {
namespace {

std::string cause_of(const std::vector<std::optional<RankState>>& states) {
  return diagnose_stall(states, {"n1", "n2", "n3"}, 60).what();
}

RankState waiting(const char* phase, std::int64_t step = 412) { return {step, 60, phase}; }

TEST(Stall, ASilentRankComesFirst) {
  EXPECT_EQ(cause_of({waiting("the all-reduce"), std::nullopt, waiting("the loader")}),
            "rank 1 (host n2) has not answered, nor reached the all-reduce of step 412, for 60 s.");
  EXPECT_THAT(cause_of({std::nullopt, std::nullopt, waiting("the other ranks", 0)}),
              ::testing::StartsWith("rank 0 (host n1), rank 1 (host n2) have not answered"));
}

TEST(Stall, ALoaderOrADiskIsToldFromThePeersThatWaitForIt) {
  EXPECT_EQ(cause_of({waiting("the device"), waiting("the device"), waiting("the loader")}),
            "rank 2 (host n3) has had no sample from the loader in step 412 for 60 s.");
  EXPECT_EQ(cause_of({waiting("the disk"), waiting("the other ranks")}),
            "rank 0 (host n1) has been blocked by a checkpoint in step 412 for 60 s.");
}

TEST(Stall, ElseItIsTheRankThatIsBehind) {
  EXPECT_THAT(cause_of({waiting("the device"), waiting("the device", 411)}),
              ::testing::StartsWith("rank 1 (host n2) has been behind"));
  EXPECT_THAT(cause_of({waiting("the device"), waiting("the device")}),
              ::testing::EndsWith("have waited for the device in step 412 for 60 s."));
}

}  // namespace
}  // namespace trainer
