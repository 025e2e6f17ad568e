#include "runtime/stopping.h"

#include <gmock/gmock.h>

namespace trainer {
namespace {

class AnHoursLimit : public ::testing::Test {
 public:
  const World world{Launcher{}};
  Stopping stopping{3600, world};
};

TEST_F(AnHoursLimit, LeavesRoomForThreeStepsAndTwoSaves) {
  stopping.note_step(900);
  EXPECT_EQ(stopping.reason(), std::nullopt);
  stopping.note_save(450);
  EXPECT_EQ(stopping.reason(), "--time-limit");
}

TEST_F(AnHoursLimit, StaysTheReasonWhenTheLastStepIsQuick) {
  stopping.note_step(1200);
  ASSERT_EQ(stopping.reason(), "--time-limit");
  stopping.note_step(1);
  EXPECT_EQ(stopping.reason(), "--time-limit");
}

}  // namespace
}  // namespace trainer
