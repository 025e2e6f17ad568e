#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Example : public RunTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(Example, RunsAsItStandsAndGivesAKerasFileBack) {
  const std::string job = source_file("examples/") + GetParam() + "/job.yaml";
  const Outcome outcome = run(kNoLauncher, {job, "--max-steps", "1", "--out", "run"});
  EXPECT_THAT(outcome.err, HasSubstr("run/best.keras"));
  EXPECT_GT(read_column("run/history.csv", "val_loss").at(0), 0);
}

INSTANTIATE_TEST_SUITE_P(Networks, Example,
                         ::testing::Values("unet", "vgg", "siamese", "conv3d", "cnn224", "lstm"),
                         [](const auto& example) { return example.param; });

}  // namespace
}  // namespace trainer::testing
