// One message, with the cause and the remedy, exit code 2, and nothing lost.

#include "support/run_test.h"

namespace trainer::testing {
namespace {

class BadInput : public RunTest {
 protected:
  void SetUp() override { write_small_job(16); }
  void TearDown() override { EXPECT_FALSE(has("runs")); }

  Outcome alone(const Names& arguments) const { return start(kNoLauncher, arguments); }

  void replace_in_job(const std::string& from, const std::string& to) const {
    std::string job = read("job.yaml");
    write("job.yaml", job.replace(job.find(from), from.size(), to));
  }
};

TEST_F(BadInput, MissingFiles) {
  EXPECT_TRUE(is_refused(start(4, {"job.yaml", "--data", "absent.h5"}),
                         {"absent.h5", "No such file", "Check the path"}));
  EXPECT_TRUE(is_refused(alone({"absent.yaml"}), {"absent.yaml"}));
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--weights", "absent.h5"}), {"absent.h5"}));
}

TEST_F(BadInput, FilesOfTheWrongKind) {
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--data", "job.yaml"}), {"job.yaml", "column"}));
  EXPECT_TRUE(
      is_refused(alone({"job.yaml", "--model", "data.h5"}), {"data.h5", "not a checkpoint"}));
  EXPECT_TRUE(is_refused(alone({"data.h5"}), {"data.h5", "--data"}));
  EXPECT_TRUE(is_refused(alone({"evaluate", "--model", "job.yaml", "--data", "data.h5"}),
                         {"without trained weights"}));
}

TEST_F(BadInput, MisspeltNames) {
  EXPECT_TRUE(is_refused(start(2, {"job.yaml", "--epoch", "3"}), {"'--epoch'", "'--epochs'"}));
  EXPECT_TRUE(is_refused(alone({"predcit"}), {"'predict'"}));
  EXPECT_TRUE(is_refused(alone({"predict", "--epochs", "2"}), {"does not apply to 'predict'"}));
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--loss", "binary_crossentrpy"}),
                         {"--loss", "'binary_crossentropy'"}));
  replace_in_job("Dropout", "Droput");
  EXPECT_TRUE(is_refused(start(3, {"job.yaml"}), {"job.yaml:10", "'Droput'", "'Dropout'"}));
  replace_in_job("batch-size", "batch_size");
  EXPECT_TRUE(is_refused(start(3, {"job.yaml"}), {"job.yaml:17", "'batch_size'", "'batch-size'"}));
}

TEST_F(BadInput, ValuesOutOfRange) {
  for (const Names& flag : std::vector<Names>{{"--batch-size", "0"},
                                              {"--epochs", "two"},
                                              {"--epochs", "-1"},
                                              {"--validation-split", "20"},
                                              {"--rescale", "1/0"},
                                              {"--learning-rate", "nan"},
                                              {"--device", "gpu"},
                                              {"--threads", "0"},
                                              {"--checkpoint-every", "soon"},
                                              {"--gpus", "0"},
                                              {"--precision", "fp8"},
                                              {"--class-weight", "{7: 2}"}}) {
    EXPECT_TRUE(is_refused(alone(Names{"job.yaml"} + flag), {flag[0]})) << flag[1];
  }
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--epochs"}), {"--epochs"}));
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--resume"}), {"--out"}));
  EXPECT_TRUE(
      is_refused(alone({"job.yaml", "--precision", "fp16"}), {"CPU", "fp16", "--precision fp32"}));
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--callbacks", "{EarlyStopping: {monitor: val_loss}}"}),
                         {"--validation"}));
}

TEST_F(BadInput, ShapesThatDoNotFit) {
  write_hdf5("data.h5", {{"x", random_tensor({16, 2, 6, 6}, 1)}, {"y", random_labels({16}, 3, 2)}});
  EXPECT_TRUE(
      is_refused(start(2, {"job.yaml"}), {"data.h5", "(2, 6, 6)", "(6, 6, 2)", "channels last"}));
}

TEST_F(BadInput, ALabelOutOfRangeInAnyRanksPart) {
  Tensor y = random_labels({16}, 3, 2);
  y.values[14] = 3;
  write_hdf5("data.h5", {{"x", random_tensor({16, 6, 6, 2}, 1)}, {"y", y}});
  EXPECT_TRUE(is_refused(start(4, {"job.yaml"}),
                         {"data.h5", "sample 14", "label 3", "0 to 2", "subtract 1"}));
}

TEST_F(BadInput, ACategoricalLossOnOneUnit) {
  replace_in_job("units: 3, activation: softmax", "units: 1, activation: sigmoid");
  EXPECT_TRUE(is_refused(alone({"job.yaml"}), {"one output unit", "binary_crossentropy"}));
}

TEST_F(BadInput, AUsedFolderIsLeftAsItIs) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  write("run/notes.txt", "mine");
  const std::string before = read("run/last.h5") + read("run/train.log");
  EXPECT_TRUE(is_refused(start(3, {"job.yaml", "--out", "run", "--seed", "1"}),
                         {"run", "--resume", "--overwrite"}));
  EXPECT_TRUE(is_refused(alone({"job.yaml", "--out", "run", "--overwrite", "--data", "absent.h5"}),
                         {"absent.h5"}));
  EXPECT_TRUE(before == read("run/last.h5") + read("run/train.log"));

  run(kNoLauncher, {"job.yaml", "--out", "run", "--overwrite", "--seed", "1"});
  EXPECT_EQ(read_column("run/history.csv", "epoch").size(), 1U);
  EXPECT_EQ(read("run/notes.txt"), "mine");
  EXPECT_TRUE(
      is_refused(alone({"job.yaml", "--out", ".", "--overwrite"}), {"job.yaml", "your own file"}));
  EXPECT_TRUE(is_refused(start(2, {"job.yaml", "--out", "data.h5/run"}), {"data.h5", "--out"}));
}

TEST_F(BadInput, PredictionsInAnUnknownFormat) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  EXPECT_TRUE(is_refused(
      alone({"predict", "--model", "run/last.h5", "--data", "data.h5", "--out", "p.txt"}),
      {".npy"}));
}

}  // namespace
}  // namespace trainer::testing
