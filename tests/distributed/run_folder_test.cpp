// What a run leaves, and going on from it.

#include <cmath>

#include "formats/checkpoint.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;

class RunFiles : public RunTest {
 public:
  void SetUp() override { write_small_job(35); }
  const Names adam{"job.yaml", "--optimizer",        "adam", "--learning-rate",
                   "0.01",     "--validation-split", "0.2",  "--epochs",
                   "3"};
};

TEST_F(RunFiles, AreThoseThatScriptsRelyOn) {
  const Outcome outcome = run(2, adam);
  Names files;
  for (const auto& entry : std::filesystem::directory_iterator(path("runs/001"))) {
    files.push_back(entry.path().filename());
  }
  EXPECT_THAT(files,
              ::testing::UnorderedElementsAre("last.h5", "best.h5", "history.csv", "summary.json",
                                              "job.yaml", "train.log", "previous.h5", "report.html",
                                              "tensorboard", ".trainer-outputs"));
  EXPECT_EQ(outcome.out, "");
  EXPECT_EQ(read("runs/001/train.log"), outcome.err);
  EXPECT_THAT(read("runs/001/history.csv"),
              ::testing::StartsWith("epoch,loss,accuracy,val_loss,val_accuracy,learning_rate\n1,"));

  const Config summary = read_json("runs/001/summary.json");
  EXPECT_EQ(summary.at("status").text, "finished");
  EXPECT_EQ(summary.at("steps").integer(0), 12);
  EXPECT_GT(summary.at("samples_per_second").number(), 0);
  for (const Config& rank : summary.at("ranks").items) {
    EXPECT_EQ(rank.at("samples").integer(0), 42);
    EXPECT_EQ(rank.at("peak_bytes").integer(1), rank.at("planned_bytes").integer(1));
  }
  run(kNoLauncher, adam);
  EXPECT_TRUE(has("runs/002/last.h5"));
}

TEST_F(RunFiles, TheResolvedJobRunsAgainToTheSameBits) {
  run(2, adam + Names{"--out", "deep/first", "--seed", "5", "--rescale", "1/3", "--class-weight",
                      "{1: 2}"});
  run(2, {"deep/first/job.yaml", "--out", "second"});
  EXPECT_EQ(read_weights("second/last.h5", ""), read_weights("deep/first/last.h5", ""));
}

TEST_F(RunFiles, ResumingMidEpochGivesTheBitsAndHistoryOfAnUnbrokenRun) {
  run(2, adam + Names{"--out", "whole"});
  run(2, adam + Names{"--out", "broken", "--resume", "--max-steps", "6"});
  EXPECT_THAT(read_column("broken/history.csv", "epoch"), ElementsAre(1, 2));
  run(2, adam + Names{"--out", "broken", "--resume", "--max-steps", "8"});
  EXPECT_THAT(run(2, {"--out", "broken", "--resume", "--max-steps", "99"}).err,
              HasSubstr("after step 8"));
  EXPECT_EQ(read_weights("broken/last.h5"), read_weights("whole/last.h5"));
  EXPECT_EQ(read_weights("broken/last.h5", "optimizer/"),
            read_weights("whole/last.h5", "optimizer/"));
  EXPECT_EQ(read("broken/history.csv"), read("whole/history.csv"));

  EXPECT_THAT(run(2, adam + Names{"--out", "broken", "--resume"}).err, HasSubstr("already"));
  EXPECT_EQ(read("broken/history.csv"), read("whole/history.csv"));
}

TEST_F(RunFiles, TheLossOfAFewBatchesNeverBeatsAnEpochs) {
  run(kNoLauncher, {"job.yaml", "--max-steps", "1", "--out", "run"});
  EXPECT_TRUE(has("run/best.h5"));
  run(kNoLauncher, {"job.yaml", "--out", "run", "--resume", "--learning-rate", "50"});
  EXPECT_EQ(read_weights("run/best.h5"), read_weights("run/last.h5"));
}

TEST_F(RunFiles, AFolderWithOnlyTheBestCheckpointResumesFromThat) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  std::filesystem::remove(path("run/last.h5"));
  EXPECT_TRUE(is_refused(
      start(kNoLauncher, {"job.yaml", "--model", "run/best.h5", "--out", "run", "--overwrite"}),
      {"would delete"}));
  EXPECT_THAT(run(kNoLauncher, {"job.yaml", "--out", "run", "--resume", "--epochs", "2"}).err,
              HasSubstr("best.h5 after step 5"));
}

TEST_F(RunFiles, ABadValidationSampleDoesNotCostTheEpoch) {
  // So large that its one bad label is past those that are checked ahead, and past the probes.
  constexpr std::int64_t kLength = 1 << 20;
  Tensor y{{20, kLength}, std::vector<float>(20 * kLength)};
  write_hdf5("data.h5", {{"x", random_tensor({1, kLength}, 1)},
                         {"y", {{1, kLength}, std::vector<float>(kLength, 1)}}});
  const auto write_validation = [&](float label) {
    y.values[18 * kLength] = label;
    write_hdf5("held.h5", {{"y", y}});
  };
  write("job.yaml",
        "model: [{Input: {shape: [1048576, 1]}}, {Dense: {units: 1, activation: sigmoid}}]\n"
        "data: data.h5\nvalidation: held.h5\ninputs: y\nloss: binary_crossentropy\nbatch-size: "
        "1\nout: run");
  write_validation(7);
  EXPECT_TRUE(is_refused(start(2, {"job.yaml"}), {"held.h5", "sample 18"}));
  write_validation(0);
  EXPECT_THAT(run(2, {"job.yaml", "--resume"}).err, HasSubstr("after step 1"));
  EXPECT_EQ(read_column("run/history.csv", "val_loss").size(), 1U);
}

TEST_F(RunFiles, EvaluationTakesTheArraysAndTheRescalingOfTraining) {
  write_hdf5("named.h5", {{"x", random_tensor({9, 6, 6, 2}, 3)},
                          {"y", random_labels({9}, 3, 4)},
                          {"scans", random_tensor({9, 6, 6, 2}, 5)},
                          {"kinds", random_labels({9}, 3, 6)}});
  write_hdf5("early.h5",
             {{"scans", random_tensor({9, 6, 6, 2}, 7)}, {"kinds", random_labels({9}, 3, 8)}});
  run(kNoLauncher, {"job.yaml", "--data", "early.h5", "--validation", "named.h5", "--inputs",
                    "scans", "--targets", "kinds", "--rescale", "3", "--out", "run"});
  const Names evaluate{"evaluate",  "--json",      "--model", "job.yaml",
                       "--weights", "run/last.h5", "--data"};
  EXPECT_NEAR(parse_json(run(kNoLauncher, evaluate + Names{"named.h5"}).out).at("loss").number(),
              read_column("run/history.csv", "val_loss")[0], 1e-6);
  EXPECT_THAT(run(kNoLauncher, evaluate + Names{"data.h5"}).err, HasSubstr("('x', 'y')"));
}

TEST_F(RunFiles, NanInValidationOrTestDataIsRefused) {
  write_hdf5("nan.h5", {{"x", {{1, 6, 6, 2}, std::vector<float>(72, NAN)}}, {"y", {{1}, {0}}}});
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--validation", "nan.h5", "--out", "run"}),
                         {"nan.h5: sample 0"}));
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"predict", "--model", "run/last.h5", "--data",
                                             "nan.h5", "--out", "p.npy"}),
                         {"nan.h5: sample 0"}));
}

TEST_F(RunFiles, ResumingOnOtherRanksAgreesWithinRounding) {
  run(1, {"job.yaml", "--epochs", "2", "--out", "whole"});
  run(3, {"job.yaml", "--max-steps", "3", "--out", "broken"});
  run(2, {"job.yaml", "--epochs", "2", "--out", "broken", "--resume"});
  EXPECT_LE(relative_error(read_weights("broken/last.h5"), read_weights("whole/last.h5")), 1e-4);
}

TEST_F(RunFiles, ANewRateOrBatchIsAnnouncedAndAWorseEpochLeavesTheBestAlone) {
  write_held_out(13);
  run(2, {"job.yaml", "--max-steps", "7", "--validation", "held.h5", "--out", "run"});
  const std::string best = read("run/best.h5");
  const std::string said =
      run(2, {"job.yaml", "--epochs", "2", "--validation", "held.h5", "--out", "run", "--resume",
              "--learning-rate", "500", "--batch-size", "6"})
          .err;
  EXPECT_THAT(said, HasSubstr("learning rate changes from 0.2 to 500"));
  EXPECT_THAT(said, HasSubstr("batch size changes from 8 to 6"));
  EXPECT_EQ(read_json("run/summary.json").at("steps").integer(0), 7 + 4);
  EXPECT_TRUE(read("run/best.h5") == best);
}

TEST_F(RunFiles, ResumingAnotherModelOrOtherDataIsRefusedAndChangesNothing) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const std::string before = read("run/last.h5") + read("run/job.yaml") + read("run/summary.json");
  const Names resume{"job.yaml", "--out", "run", "--resume", "--epochs", "2"};
  write("other.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 3, activation: softmax}}]");
  EXPECT_TRUE(
      is_refused(start(2, resume + Names{"--model", "other.yaml"}), {"last.h5", "'model'"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, resume + Names{"--optimizer", "adam"}), {"optimizer"}));
  write_small_job(36);
  EXPECT_TRUE(is_refused(start(kNoLauncher, resume), {"the data has changed"}));
  EXPECT_TRUE(before == read("run/last.h5") + read("run/job.yaml") + read("run/summary.json"));
}

TEST_F(RunFiles, ADamagedOrNewerCheckpointIsRefused) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const auto evaluate = [&] {
    return start(kNoLauncher, {"evaluate", "--model", "copy.h5", "--data", "data.h5"});
  };
  std::string bytes = read("run/last.h5");
  write("copy.h5", bytes.substr(0, bytes.size() / 2));
  EXPECT_TRUE(is_refused(evaluate(), {"copy.h5", "cut short"}));

  const std::vector<float> kernel = read_weights("run/last.h5", "weights/last/kernel");
  bytes.at(bytes.find(std::string(reinterpret_cast<const char*>(kernel.data()), 16))) ^= 1;
  write("copy.h5", bytes);
  EXPECT_TRUE(is_refused(evaluate(), {"copy.h5", "damaged"}));

  Hdf5File newer = Hdf5File::create(path("copy.h5"));
  newer.set_attribute("trainer_checkpoint_version", kCheckpointVersion + 1);
  newer.close();
  EXPECT_TRUE(is_refused(evaluate(),
                         {"copy.h5", "format version " + std::to_string(kCheckpointVersion + 1)}));
}

TEST_F(RunFiles, AFailedSaveKeepsTheLastCheckpoint) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const std::string before = read("run/last.h5");
  const Outcome outcome = run_process({"prlimit", "--fsize=4000", trainer_program(), "job.yaml",
                                       "--out", "run", "--resume", "--epochs", "2"},
                                      folder(), variables);
  EXPECT_TRUE(fails_with(outcome, 1, {"cannot write", "free space"}));
  EXPECT_TRUE(read("run/last.h5") == before);
}

TEST_F(RunFiles, ACheckpointAsTheModelBringsItsWeightsLossAndRescaling) {
  write_held_out(13);
  run(kNoLauncher, {"job.yaml", "--rescale", "0.5", "--validation", "held.h5", "--out", "first"});
  run(kNoLauncher,
      {"--model", "first/last.h5", "--data", "data.h5", "--learning-rate", "0", "--out", "second"});
  EXPECT_EQ(read_weights("second/last.h5", "weights/last/"),
            read_weights("first/last.h5", "weights/last/"));
  const Config scores = parse_json(
      run(kNoLauncher, {"evaluate", "--model", "first/last.h5", "--data", "held.h5", "--json"})
          .out);
  EXPECT_NEAR(scores.at("loss").number(), read_column("first/history.csv", "val_loss")[0], 1e-6);

  run(2, {"predict", "--model", "first/last.h5", "--data", "data.h5", "--out", "p.h5"});
  run(2, {"predict", "--model", "first/last.h5", "--data", "data.h5", "--out", "p.npy"});
  EXPECT_EQ(read_hdf5("p.h5", "predictions").values, read_npy("p.npy").values);
}

TEST_F(RunFiles, ALayersRateFactorScalesItsStepAlone) {
  const auto change_with = [&](const std::string& factor) {
    write("model.yaml",
          "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 3, activation: softmax, "
          "kernel_initializer: zeros, learning_rate_factor: " +
              factor + "}}]");
    run(kNoLauncher,
        {"job.yaml", "--model", "model.yaml", "--max-steps", "1", "--out", "run", "--overwrite"});
    return read_weights("run/last.h5");
  };
  std::vector<float> quarter = change_with("0.25");
  for (float& weight : quarter) weight *= 4;
  EXPECT_EQ(quarter, change_with("1"));
}

TEST_F(RunFiles, ACheckpointOfFormatOneStillResumes) {
  const Path kept = source_file("tests/train/format-1.h5");
  write("run/last.h5", read(kept));
  const Names job{
      "job.yaml", "--optimizer", "{SGD: {momentum: 0.9}}", "--validation-split", "0.2", "--epochs",
      "3"};
  EXPECT_THAT(run(kNoLauncher, job + Names{"--out", "run", "--resume"}).err,
              HasSubstr("after step 6"));
  run(kNoLauncher, job + Names{"--out", "whole"});
  EXPECT_LE(relative_error(read_weights("run/last.h5"), read_weights("whole/last.h5")), 1e-4);
  EXPECT_NEAR(read_column("run/history.csv", "loss").at(1),
              read_column("whole/history.csv", "loss").at(1), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
