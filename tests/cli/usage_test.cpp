#include "job/options.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using Usage = RunTest;

TEST_F(Usage, HelpIsPrintedOnceAndNamesEveryFlag) {
  for (const CommandInfo& command : commands()) {
    const std::string help = run(kNoLauncher, {std::string(command.name), "--help"}).out;
    for (const Option& option : options()) {
      if ((option.commands & command.command) == 0) continue;
      EXPECT_THAT(help, HasSubstr("\n  --" + std::string(option.name) + " "));
    }
  }
  EXPECT_EQ(split(run(2, {"--version"}).out, '\n').size(), 2U);
}

TEST_F(Usage, TheReferenceNamesEveryFlag) {
  const std::string reference = read(source_file("docs/job-file.md"));
  for (const Option& option : options()) {
    EXPECT_TRUE(reference.find("`" + std::string(option.name) + "`") != std::string::npos)
        << option.name;
  }
}

TEST_F(Usage, NoArgumentsMeansTrainerYamlOrElseAShortUsage) {
  EXPECT_THAT(start(kNoLauncher, {}).err, HasSubstr("trainer train [JOB.yaml]"));
  write_small_job(8);
  write("trainer.yaml", read("job.yaml"));
  run(2, {});
  EXPECT_TRUE(has("runs/001/last.h5"));
}

TEST_F(Usage, PathsAreRelativeToTheJobFileAndFlagsWin) {
  write_small_job(20);
  write("in here/job.yaml", read("job.yaml") + "epochs: 5\nvalidation-split: 0.5\nout: result\n");
  write("in here/data.h5", read("data.h5"));
  std::filesystem::remove(path("data.h5"));
  write_held_out(20);
  run(kNoLauncher,
      {"train", "in here/job.yaml", "--epochs=9", "--epochs", "2", "--validation", "held.h5"});
  EXPECT_EQ(read_json("in here/result/summary.json").at("steps").integer(0), 2 * 3);
}

TEST_F(Usage, MaxStepsAloneRunsAsManyEpochsAsItTakes) {
  write_small_job(16);
  run(kNoLauncher, {"job.yaml", "--max-steps", "5", "--out", "run"});
  EXPECT_THAT(read_column("run/history.csv", "epoch"), ::testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(read_json("run/summary.json").at("steps").integer(0), 5);
}

TEST_F(Usage, LabelsAsAColumnOrOneHotGiveTheSameRun) {
  write_small_job(16);
  const Tensor y = read_hdf5("data.h5", "y");
  Tensor one_hot{{16, 3}, std::vector<float>(48)};
  for (std::size_t i = 0; i < 16; ++i) {
    one_hot.values[3 * i + static_cast<std::size_t>(y.values[i])] = 1;
  }
  write_hdf5("forms.h5", {{"images", read_hdf5("data.h5", "x")},
                          {"column", {{16, 1}, y.values}},
                          {"group/one hot", one_hot}});
  run(kNoLauncher, {"job.yaml", "--out", "plain"});
  for (const char* targets : {"column", "group/one hot"}) {
    run(kNoLauncher,
        {"job.yaml", "--data", "forms.h5", "--targets", targets, "--out", "other", "--overwrite"});
    EXPECT_EQ(read("other/history.csv"), read("plain/history.csv")) << targets;
  }
}

}  // namespace
}  // namespace trainer::testing
