// Jobs whose result depends on what their arrays mean.

#include <fmt/format.h>

#include <cmath>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Meaning : public RunTest {
 public:
  void write_job(const std::string& layers, const std::string& settings) const {
    write("job.yaml", fmt::format("model: [{}]\ndata: data.h5\n{}\n", layers, settings));
  }
  static Names job(const Names& flags = {}) {
    return Names{"job.yaml", "--out", "run", "--overwrite"} + flags;
  }
  Config scores_on(const std::string& data, const Names& flags = {},
                   int ranks = kNoLauncher) const {
    const Names command{"evaluate", "--model", "run/last.h5", "--data", data, "--json"};
    return parse_json(run(ranks, command + flags).out);
  }
  Tensor predictions_for(const std::string& data, const Names& flags = {}) const {
    run(kNoLauncher,
        Names{"predict", "--model", "run/last.h5", "--data", data, "--out", "p.npy"} + flags);
    return read_npy("p.npy");
  }
  static Tensor pixels(const Shape& shape, unsigned seed, float factor = 1) {
    Tensor tensor = random_labels(shape, 256, seed);
    for (float& value : tensor.values) value *= factor;
    return tensor;
  }
};

TEST_F(Meaning, PaddingStaysMaskedWhateverScalesTheRest) {
  const Tensor steps = random_tensor({8, 3, 2}, 1);
  const auto padded_to = [&](std::int64_t length) {
    Tensor x{{8, length, 2}, std::vector<float>(16 * length, -1)};
    for (std::int64_t i = 0; i < 48; ++i) {
      x.values[i / 6 * 2 * length + i % 6] = 5 + steps.values[i];
    }
    return NamedTensors{{"x", x}, {"y", random_labels({8}, 2, 2)}};
  };
  write_hdf5("data.h5", padded_to(4));
  write_hdf5("long.h5", padded_to(9));
  write_job(
      "{Input: {shape: [null, 2]}}, {Masking: {mask_value: -1}}, {GRU: {units: 3}},"
      "{Dense: {units: 1, activation: sigmoid}}",
      "loss: bce");
  for (const Names& scaling : {Names{"--standardize"}, {"--rescale", "0.1"}}) {
    run(kNoLauncher, job(scaling));
    EXPECT_LE(relative_error(predictions_for("long.h5").values, predictions_for("data.h5").values),
              1e-6);
  }
}

TEST_F(Meaning, ScalingTwiceIsRefusedHoweverTheModelSpellsIt) {
  write_hdf5("data.h5", {{"x", pixels({4, 2, 2, 3}, 1)}, {"y", random_tensor({4}, 2)}});
  for (const std::string scaling :
       {"{Rescaling: {scale: 1/255}}", "{Rescaling: {scale: [0.004, 0.005, 0.006]}}",
        "{Expression: {formula: 'x / 127.5 - 1'}}",
        "{Expression: {formula: 'x[..., ::-1] - [104, 117, 124]'}}",
        "Flatten, {Normalization: {mean: 120, variance: 3600}}"}) {
    write_job("{Input: {shape: [2, 2, 3]}}, " + scaling + ", Flatten, {Dense: {units: 1}}",
              "loss: mse\nrescale: 1/255");
    EXPECT_TRUE(is_refused(start(kNoLauncher, job()), {"'rescale'", "--rescale 1"})) << scaling;
  }
  EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--standardize"})), {"'standardize'"}));
  run(kNoLauncher, job({"--rescale", "1"}));
  write_hdf5("data.h5", {{"x", pixels({4, 2, 2, 3}, 1, 255)}, {"y", random_tensor({4}, 2)}});
  run(kNoLauncher, job());
}

TEST_F(Meaning, PicturesOnAnotherScaleThanInTrainingAreRefused) {
  const Tensor y = random_tensor({4}, 2);
  write_hdf5("data.h5", {{"x", pixels({4, 2, 2, 3}, 1)}, {"y", y}});
  write_hdf5("unit.h5", {{"x", pixels({4, 2, 2, 3}, 1, 1.0F / 256)}, {"y", y}});
  write_job("{Input: {shape: [2, 2, 3]}}, Flatten, {Dense: {units: 1}}",
            "loss: mse\nrescale: 1/255");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--data", "unit.h5"})), {"0 to 1 already"}));
  run(kNoLauncher, job());
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"predict", "--model", "run/last.h5", "--data",
                                             "unit.h5", "--out", "p.npy"}),
                         {"unit.h5", "--rescale 1"}));
  EXPECT_LE(relative_error(predictions_for("unit.h5", {"--rescale", "1"}).values,
                           predictions_for("data.h5").values),
            0.01);
}

TEST_F(Meaning, TargetsAreScaledIntoTheOutputsReachOrRefused) {
  write_hdf5("data.h5", {{"x", pixels({4, 3, 3, 1}, 1)}, {"y", pixels({4, 3, 3, 1}, 2)}});
  write_job(
      "{Input: {shape: [3, 3, 1]}}, {Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid}}",
      "loss: mse");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()), {"only 0 to 1", "--rescale 1/255"}));
  for (const char* loss : {"mse", "bce"}) {
    run(kNoLauncher, job({"--rescale", "1/255", "--standardize", "--loss", loss}));
    EXPECT_LT(read_column("run/history.csv", "loss").at(0), 1.5);
  }
}

TEST_F(Meaning, PicturesOfAnotherDepthThanInTrainingAreRefused) {
  const Tensor y = random_tensor({4}, 2);
  write_hdf5("data.h5", {{"x", pixels({4, 8, 8, 3}, 1)}, {"y", y}});
  write_hdf5("deep.h5", {{"x", pixels({4, 8, 8, 3}, 1, 257)}, {"y", y}});
  write_job(
      "{Input: {shape: [8, 8, 3]}}, {ResNet18: {width: 2, classes: 1, classifier_activation: "
      "linear}}",
      "loss: mse");
  run(kNoLauncher, job());
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"predict", "--model", "run/last.h5", "--data",
                                             "deep.h5", "--out", "p.npy"}),
                         {"0 to 65535", "--rescale 0.003891051"}));
  EXPECT_LE(relative_error(predictions_for("deep.h5", {"--rescale", "0.003891051"}).values,
                           predictions_for("data.h5").values),
            1e-4);
}

TEST_F(Meaning, AnUnboundedOutputAsksForTheScaleOfItsPictures) {
  write_hdf5("data.h5", {{"x", pixels({4, 3, 3, 1}, 1)}, {"y", pixels({4, 3, 3, 1}, 2)}});
  write_job("{Input: {shape: [3, 3, 1]}}, {Conv2D: {filters: 1, kernel_size: 1}}",
            "loss: mse\nrescale: 1/255");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()), {"--rescale-targets 0.003921569"}));
  run(kNoLauncher, job({"--rescale-targets", "0.003921569"}));
  EXPECT_LT(read_column("run/history.csv", "loss").at(0), 5);
  run(kNoLauncher, job({"--rescale-targets", "1"}));
  EXPECT_GT(read_column("run/history.csv", "loss").at(0), 1000);
}

TEST_F(Meaning, AReluReachesItsStandardisedTargets) {
  const Tensor x = pixels({32, 1}, 1);
  write_hdf5("data.h5", {{"x", x}, {"y", x}});
  write_job(
      "{Input: {shape: [1]}}, {Dense: {units: 1, activation: relu, kernel_initializer: ones}}",
      "loss: mse\nstandardize: true\noptimizer: sgd\nlearning-rate: 0.3\nepochs: 40");
  run(kNoLauncher, job());
  EXPECT_LE(relative_error(predictions_for("data.h5").values, x.values), 1e-3);
}

TEST_F(Meaning, AnInputThatIsNanIsNamedUnlessItMeansMissing) {
  Tensor x = random_tensor({40, 3}, 1);
  x.values[23 * 3 + 1] = NAN;
  write_hdf5("data.h5", {{"x", x}, {"y", random_tensor({40}, 2)}});
  write_job("{Input: {shape: [3]}}, {Dense: {units: 1}}", "loss: mse\nstandardize: false");
  EXPECT_TRUE(is_refused(start(2, job()), {"data.h5: sample 23 of 'x'", "--missing-value nan"}));
  run(kNoLauncher, job({"--missing-value", "nan", "--standardize"}));
  EXPECT_TRUE(std::isfinite(predictions_for("data.h5").values[23]));
}

TEST_F(Meaning, MissingTargetsCountForNothing) {
  // A network that sees one pixel at a time cannot tell missing pixels from absent ones.
  const Tensor x = random_tensor({6, 2, 2, 2}, 1), y = random_labels({6, 2, 2, 1}, 2, 2);
  Tensor wide_x = random_tensor({6, 3, 2, 2}, 3), wide_y{{6, 3, 2, 1}, std::vector<float>(36, NAN)};
  for (std::size_t i = 0; i < 48; ++i) wide_x.values[i / 8 * 12 + i % 8] = x.values[i];
  for (std::size_t i = 0; i < 24; ++i) wide_y.values[i / 4 * 6 + i % 4] = y.values[i];
  write_hdf5("data.h5", {{"x", x}, {"y", y}});
  write_hdf5("wide.h5", {{"x", wide_x}, {"y", wide_y}});
  const std::vector<std::pair<std::string, std::string>> heads{
      {"1, activation: sigmoid",
       "loss: [bce, Dice, {Expression: {formula: '1 - sum(y_true * y_pred) / sum(y_pred)'}}]\n"
       "metrics: [accuracy, AUC, Precision, Dice]"},
      {"3, activation: softmax", "loss: [ce, Tversky]\nmetrics: [accuracy, MeanIoU]"},
      {"1", "loss: [mse, huber]\nmetrics: [mae, RootMeanSquaredError]"}};
  for (const auto& [filters, objective] : heads) {
    write_job(
        "{Input: {shape: [null, 2, 2]}}, {Conv2D: {kernel_size: 1, filters: " + filters + "}}",
        objective + "\noptimizer: sgd\nlearning-rate: 0.1\nepochs: 3");
    run(kNoLauncher, job());
    const std::vector<float> weights = read_weights("run/last.h5");
    const Config scores = scores_on("data.h5");
    run(filters == "1" ? 3 : kNoLauncher, job({"--data", "wide.h5", "--missing-value", "nan"}));
    EXPECT_LE(relative_error(read_weights("run/last.h5"), weights), 1e-5) << objective;
    const Config with_gaps = scores_on("wide.h5");
    for (const Config& score : scores.items) {
      EXPECT_NEAR(with_gaps.at(score.key).number(), score.number(), 1e-4) << score.key;
    }
  }
}

TEST_F(Meaning, AnIgnoredClassAddsNothingToAFormulasSums) {
  write_hdf5("data.h5", {{"x", random_tensor({1, 1, 3, 2}, 1)}, {"y", {{1, 1, 3}, {0, 9, 1}}}});
  write_job(
      "{Input: {shape: [1, 3, 2]}}, {Conv2D: {filters: 2, kernel_size: 1, activation: softmax}}",
      "loss: {Expression: {formula: sum(y_pred), ignore_class: 9}}");
  run(kNoLauncher, job());
  EXPECT_NEAR(scores_on("data.h5").at("loss").number(), 2, 1e-6);
}

TEST_F(Meaning, TargetsThatMayBePositionsMustBeSettledBeforeImagesMove) {
  Tensor x{{16, 4, 6, 1}, std::vector<float>(std::size_t{16} * 24)};
  Tensor y{{16, 2}};
  for (std::size_t i = 0; i < 16; ++i) {
    const std::size_t row = i % 4, column = i * 5 % 6;
    x.values[i * 24 + row * 6 + column] = 1;
    y.values.insert(y.values.end(), {static_cast<float>(column), static_cast<float>(row)});
  }
  write_hdf5("data.h5", {{"x", x}, {"y", y}});
  write_job(
      "{Input: {shape: [4, 6, 1]}}, {RandomFlip: {mode: vertical}}, Flatten, {Dense: {units: 2}}",
      "loss: mse\naugment: [{RandomFlip: {mode: horizontal}}]\noptimizer: sgd\n"
      "learning-rate: 0.7\nrepeat: 100\nepochs: 4\nbatch-size: 16");
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, job()), {"--output-kind points", "--output-kind values"}));
  run(kNoLauncher, job({"--output-kind", "points"}));
  EXPECT_LE(relative_error(predictions_for("data.h5").values, y.values), 1e-2);
  run(kNoLauncher, job({"--output-kind", "values"}));
  EXPECT_GT(relative_error(predictions_for("data.h5").values, y.values), 0.2);
}

TEST_F(Meaning, ClassesAreWeighedByName) {
  write("t.csv", "a,label\n1,dog\n2,cat\n3,dog\n4,emu\n");
  write("numbers.csv", "a,label\n1,1\n2,0\n3,1\n4,2\n");
  write_job("{Input: {shape: [1]}}, {Dense: {units: 3, activation: softmax}}",
            "loss: ce\noptimizer: sgd");
  run(kNoLauncher, job({"--data", "numbers.csv", "--class-weight", "{1: 5, 2: 0.5}"}));
  const std::vector<float> by_number = read_weights("run/last.h5");
  run(kNoLauncher, job({"--data", "t.csv", "--class-weight", "{dog: 5, emu: 0.5}"}));
  EXPECT_EQ(read_weights("run/last.h5"), by_number);
  EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--data", "t.csv", "--class-weight", "{dig: 5}"})),
                         {"'dig'", "'dog'"}));
}

TEST_F(Meaning, ClassNumbersMayKeepAnAxisOfOneChannelInFront) {
  const Tensor x = random_tensor({4, 3, 5, 2}, 1);
  write_job(
      "{Input: {shape: [3, 5, 2]}}, {Conv2D: {filters: 3, kernel_size: 1, activation: softmax}}",
      "loss: ce");
  write_hdf5("data.h5", {{"x", x}, {"y", random_labels({4, 3, 5}, 3, 2)}});
  run(kNoLauncher, job());
  const std::vector<float> plain = read_weights("run/last.h5");
  write_hdf5("data.h5", {{"x", x}, {"y", random_labels({4, 1, 3, 5}, 3, 2)}});
  run(kNoLauncher, job());
  EXPECT_EQ(read_weights("run/last.h5"), plain);
}

TEST_F(Meaning, AStatedValueRangeThatWouldClipIsRefused) {
  write_hdf5("data.h5", {{"x", pixels({4, 2, 2, 1}, 1, 16)}, {"y", random_tensor({4}, 2)}});
  const std::string rest = ", Flatten, {Dense: {units: 1}}";
  write_job(
      "{Input: {shape: [2, 2, 1]}}, {RandomContrast: {factor: 0.1, value_range: [0, 255]}}" + rest,
      "loss: mse");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()), {"job.yaml:1", "clipped", "value_range"}));
  write_job("{Input: {shape: [2, 2, 1]}}, {RandomContrast: {factor: 0.1}}" + rest, "loss: mse");
  run(kNoLauncher, job());
}

}  // namespace
}  // namespace trainer::testing
