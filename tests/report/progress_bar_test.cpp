#include "base/progress_bar.h"

#include <gmock/gmock.h>

namespace trainer {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Standing midway() {
  return {"Epoch 12/100",
          0.5,
          {{"loss", 0.25}, {"accuracy", 0.9}, {"top_k_categorical_accuracy", 1}},
          12345,
          3725};
}

TEST(ProgressBar, NeverWrapsAtAnyWidth) {
  for (int width = 1; width < 200; ++width) {
    EXPECT_LT(std::ssize(midway().bar(width, false)), width);
  }
}

TEST(ProgressBar, GivesUpMetricsBeforeTheLossAndThePace) {
  EXPECT_THAT(midway().bar(60, false),
              AllOf(HasSubstr("loss 0.2500, 12,345/s, 1:02:05 left"), Not(HasSubstr("accuracy"))));
  EXPECT_THAT(midway().bar(160, false), AllOf(HasSubstr("top_k"), Not(HasSubstr("\033"))));
}

}  // namespace
}  // namespace trainer
