// Losses and metrics through the real program.

#include <cmath>

#include "formats/hdf5/file.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Objectives : public RunTest {
 protected:
  /// Validation images are larger, and the last batch of each pass leaves a rank without samples.
  void write_segmentation_job() const {
    write_hdf5("data.h5",
               {{"x", random_tensor({10, 4, 4, 2}, 1)}, {"y", random_labels({10, 4, 4}, 4, 2)}});
    write_hdf5("held.h5",
               {{"x", random_tensor({9, 6, 5, 2}, 3)}, {"y", random_labels({9, 6, 5}, 4, 4)}});
    write("job.yaml", R"(
model:
  - Input: {shape: [null, null, 2]}
  - Expression: {formula: 'concatenate([x, x[..., :1] * x[..., 1:]])'}
  - Conv2D: {filters: 3, kernel_size: 3, padding: same, activation: softmax}
data: data.h5
validation: held.h5
loss: [{SparseCategoricalCrossentropy: {ignore_class: 3, weight: 0.1}}, Dice]
metrics: [Dice, AUC]
optimizer: {SGD: {learning_rate: 2}}
batch-size: 8
epochs: 2
)");
  }

  std::vector<float> column(const std::string& run, const std::string& name) const {
    const std::vector<double> values = read_column(run + "/history.csv", name);
    return {values.begin(), values.end()};
  }
};

TEST_F(Objectives, TwoOutputsWithAWholeBatchDiceTrainAsInKerasOnAnyRankCount) {
  const std::string stem = source_file("tests/reference/keras_files/two_outputs");
  const std::string keras = stem + ".h5";
  const auto change = [&](std::vector<float> trained) {
    const std::vector<float> first = read_weights(keras);
    std::ranges::transform(trained, first, trained.begin(), std::minus<>());
    return trained;
  };
  // Keras validated on its training data. A rounding error makes other samples of it.
  Tensor x = read_hdf5(keras, "x");
  for (float& value : x.values) value = std::nextafter(value, INFINITY);
  write_hdf5("held.h5",
             {{"x", x}, {"mask", read_hdf5(keras, "mask")}, {"kind", read_hdf5(keras, "kind")}});
  for (const auto& [ranks, who] : {std::pair{1, "rank0"}, {3, "rank0"}, {4, "all"}}) {
    run(ranks, {stem + ".yaml", "--validation", "held.h5", "--validate-on", who, "--out", "run",
                "--overwrite"});
    EXPECT_LE(relative_error(change(read_weights("run/last.h5")),
                             change(read_weights(keras, "trained/"))),
              1e-4);
    int columns = 0;
    for (const std::string& array : Hdf5File::open(keras).array_names()) {
      if (!array.starts_with("history/")) continue;
      const std::string name = split(array, '/')[1];
      // In an output's own loss, Keras weighs the short last batch as one sample.
      const bool is_of_output = name.ends_with("_loss") && name != "val_loss";
      EXPECT_LE(relative_error(column("run", name), read_hdf5(keras, array).values),
                is_of_output ? 1e-2 : 1e-4)
          << name << " on " << ranks;
      ++columns;
    }
    EXPECT_EQ(columns, 14);
    EXPECT_NEAR(column("run", "mask_loss")[0] + 0.3 * column("run", "kind_loss")[0],
                read_hdf5(keras, "history/loss").values[0], 1e-5);
  }
}

TEST_F(Objectives, ValidationAndEvaluationAgreeOnLargerImagesWithIgnoredPixels) {
  write_segmentation_job();
  run(kNoLauncher, {"job.yaml", "--out", "one"});
  run(4, {"job.yaml", "--out", "four", "--validate-on", "all"});
  const Config evaluated = parse_json(run(3, {"evaluate", "--model", "one/last.h5", "--data",
                                              "held.h5", "--batch-size", "8", "--json"})
                                          .out);
  for (const std::string name : {"loss", "Dice", "Dice_class_2", "AUC"}) {
    EXPECT_LE(relative_error(column("four", name), column("one", name)), 1e-5) << name;
    EXPECT_LE(relative_error(column("four", "val_" + name), column("one", "val_" + name)), 1e-5);
    EXPECT_NEAR(evaluated.at(name).number(), column("one", "val_" + name).back(), 1e-5) << name;
  }
}

TEST_F(Objectives, ResumeMidEpochButNotWithAnotherLoss) {
  write_segmentation_job();
  run(kNoLauncher, {"job.yaml", "--out", "whole"});
  run(kNoLauncher, {"job.yaml", "--out", "run", "--max-steps", "3"});
  const Names resume{"job.yaml", "--out", "run", "--resume"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, resume + Names{"--loss-weights", "2"}),
                         {"the loss has changed"}));
  run(kNoLauncher, resume);
  EXPECT_EQ(read("run/history.csv"), read("whole/history.csv"));
}

TEST_F(Objectives, ABadSampleOnOneRankEndsASharedValidationAndLosesNoTraining) {
  // So large that the check at the start leaves the later samples out.
  constexpr std::int64_t kLength = 1 << 20;
  Tensor y{{24, kLength}, std::vector<float>(24 * kLength)};
  y.values[17 * kLength] = 7;
  write_hdf5("held.h5", {{"y", y}});
  write_hdf5("data.h5", {{"y", {{1, kLength}, std::vector<float>(kLength, 1)}}});
  write("job.yaml",
        "model: [{Input: {shape: [1048576, 1]}}, {Dense: {units: 1, activation: sigmoid}}]\n"
        "data: data.h5\nvalidation: held.h5\ninputs: y\nloss: Dice\nbatch-size: 2\nout: run");
  EXPECT_TRUE(is_refused(start(2, {"job.yaml", "--validate-on", "all"}), {"held.h5", "sample 17"}));
  EXPECT_TRUE(has("run/last.h5"));
}

TEST_F(Objectives, MaskedStepsAndActivityPenaltiesCountAlikeOnAnyRankCount) {
  Tensor x = random_tensor({5, 3, 2}, 1);
  const Tensor y = random_tensor({5, 3, 1}, 2);
  std::fill_n(x.values.begin(), 8, 0);  // The first four steps.
  write_hdf5("data.h5", {{"x", x}, {"y", y}});
  write("job.yaml", R"(
model:
  - Input: {shape: [3, 2]}
  - Masking
  - Dense: {units: 1, kernel_initializer: ones, activity_regularizer: {L2: {l2: 0.1}}}
data: data.h5
loss: mae
metrics: [mse, {Expression: {name: undefined, formula: 'sqrt(-1 - y_pred ** 2)'}}]
optimizer: {SGD: {learning_rate: 1}}
)");
  double loss = 0;
  double squared_error = 0;
  for (std::size_t step = 4; step < 15; ++step) {
    const double output = x.values[2 * step] + x.values[2 * step + 1];
    loss += std::abs(output - y.values[step]) / 11 + 0.1 * output * output / 5;
    squared_error += std::pow(output - y.values[step], 2) / 11;
  }
  run(kNoLauncher, {"job.yaml", "--out", "one"});
  run(4, {"job.yaml", "--out", "four"});
  EXPECT_NEAR(column("four", "loss").at(0), loss, 1e-5);
  EXPECT_NEAR(column("four", "mse").at(0), squared_error, 1e-5);
  EXPECT_TRUE(std::isnan(column("four", "undefined").at(0)));  // And it stopped nothing.
  EXPECT_LE(relative_error(read_weights("four/last.h5"), read_weights("one/last.h5")), 1e-5);
}

TEST_F(Objectives, RegressionMetricsKeepTheUnitsOfStandardisedTargets) {
  Tensor y = random_tensor({9, 2}, 2);
  for (std::size_t i = 0; i < y.values.size(); ++i) {
    y.values[i] = y.values[i] * (i % 2 ? 50 : 3) + 200;
  }
  write_hdf5("data.h5", {{"x", random_tensor({9, 3}, 1)}, {"y", y}});
  write_hdf5("held.h5", {{"x", random_tensor({9, 3}, 3)}, {"y", y}});
  write("job.yaml",
        "model: [{Input: {shape: [3]}}, {Dense: {units: 2}}]\ndata: data.h5\nvalidation: held.h5\n"
        "standardize: true\nloss: huber\nmetrics: [mape]\nout: run");
  run(2, {"job.yaml"});
  run(kNoLauncher, {"predict", "--model", "run/last.h5", "--data", "held.h5", "--out", "p.npy"});
  const Tensor predicted = read_npy("p.npy");
  double percent = 0;
  for (std::size_t i = 0; i < 18; ++i) {
    percent += std::abs(predicted.values[i] / y.values[i] - 1) * 100 / 18;
  }
  EXPECT_NEAR(column("run", "val_mape").at(0), percent, 1e-3);
  EXPECT_LT(column("run", "val_loss").at(0), 3);
}

TEST_F(Objectives, AModelThatPredictsOnlyBackgroundDrawsOneWarning) {
  write_hdf5("data.h5",
             {{"x", random_tensor({4, 4, 4, 1}, 1)}, {"y", random_labels({4, 4, 4}, 2, 2)}});
  const auto warnings = [&](const std::string& bias) {
    write("job.yaml",
          "model: [{Input: {shape: [4, 4, 1]}}, {Dense: {units: 1, activation: sigmoid, "
          "bias_initializer: {Constant: {value: " +
              bias + "}}}}]\ndata: data.h5\nloss: bce\nepochs: 3\n");
    return std::ranges::count_if(
        split(run(kNoLauncher, {"job.yaml"}).err, '\n'),
        [](const auto& line) { return line.find("only background") != std::string::npos; });
  };
  EXPECT_EQ(warnings("-20"), 1);
  EXPECT_EQ(warnings("0"), 0);
}

}  // namespace
}  // namespace trainer::testing
