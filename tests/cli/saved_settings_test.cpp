// Each file that a run names or gives back predicts what its checkpoint does.

#include <fmt/format.h>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

class SavedSettings : public RunTest {
 public:
  std::vector<float> predicted(const Names& model, const std::string& data) const {
    run(kNoLauncher, Names{"predict", "--data", data, "--out", "p.npy"} + model);
    return read_npy("p.npy").values;
  }

  std::string scores(const Names& model, const std::string& data) const {
    return run(kNoLauncher, Names{"evaluate", "--data", data} + model).out;
  }

  static Names exporting(const std::string& file) {
    const Names command{"export", "--model", "run/best.h5", "--out", file};
    return file.starts_with("built") ? command + Names{"--with-preprocessing"} : command;
  }

  /// Windows of two of its columns, in another order, tell a class by its name.
  void train_on_table() const {
    std::string table = "a,unused,b,kind\n";
    for (int row = 0; row < 12; ++row) {
      table += fmt::format("{},1,{},{}\n", 100 + row * row, 50 - 3 * row, row % 3 ? "cat" : "dog");
    }
    write("private table.csv", table);
    write("layers.yaml", R"(
- Input: {shape: [3, 2]}
- Flatten
- Dense: {units: 2, activation: softmax}
)");
    write("job.yaml", R"(
data: private table.csv
inputs: [b, a]
targets: kind
window: 3
rescale: 0.1
standardize: true
loss: sparse_categorical_crossentropy
)");
    run(kNoLauncher, {"job.yaml", "--model", "layers.yaml", "--keras", "3", "--out", "run"});
  }

  static constexpr const char* kTable = "private table.csv";
};

TEST_F(SavedSettings, EveryFormatPredictsAndScoresAsTheCheckpointDoes) {
  train_on_table();
  const std::vector<float> expected = predicted({"--model", "run/best.h5"}, kTable);
  const std::string loss = scores({"--model", "run/best.h5"}, kTable);
  for (const std::string file : {"m.h5", "m.onnx", "m.safetensors", "built.keras", "built.onnx"}) {
    run(kNoLauncher, exporting(file));
  }
  run(kNoLauncher, {"export", "--model", "run/best.keras", "--out", "again.h5", "--keras", "2"});
  run(kNoLauncher, {"export", "--model", "built.keras", "--out", "again.onnx"});
  for (const Names& model : {Names{"--model", "run/best.keras"},
                             {"--model", "m.h5"},
                             {"--model", "m.onnx"},
                             {"--model", "again.h5"},
                             {"--model", "again.onnx"},
                             {"--model", "built.keras"},
                             {"--model", "built.onnx", "--rescale", "0.1"},
                             {"--model", "built.keras", "--weights", "run/best.h5"},
                             {"--model", "layers.yaml", "--weights", "m.safetensors"},
                             {"--model", "layers.yaml", "--weights", "built.keras"}}) {
    EXPECT_THAT(predicted(model, kTable), Pointwise(FloatNear(1e-5F), expected)) << join(model);
    EXPECT_EQ(scores(model, kTable), loss) << join(model);
  }
  run(kNoLauncher, {"predict", "--model", "built.onnx", "--data", kTable, "--out", "p.csv"});
  EXPECT_THAT(read("p.csv"), HasSubstr("class,score_cat,score_dog\n"));
  EXPECT_THAT(read("m.onnx"), Not(HasSubstr("private")));
}

TEST_F(SavedSettings, TrainingGoesOnFromAnExportWithoutScalingTwice) {
  train_on_table();
  const std::vector<float> expected = predicted({"--model", "run/best.h5"}, kTable);
  run(kNoLauncher, exporting("built.keras"));
  for (const Names& job :
       {Names{"job.yaml", "--model", "built.keras"},
        {"--model", "run/best.keras", "--data", kTable, "--inputs", "b,a", "--targets", "kind"}}) {
    run(kNoLauncher, job + Names{"--learning-rate", "0", "--out", "more", "--overwrite"});
    EXPECT_THAT(predicted({"--model", "more/best.keras"}, kTable),
                Pointwise(FloatNear(1e-5F), expected));
  }
}

TEST_F(SavedSettings, BuiltInScalingStillServesImageTargetsAndMissingValues) {
  write_hdf5("data.h5", {{"x", {{2, 1, 2, 1}, {20, 90, 160, 250}}}});
  write_hdf5("gaps.h5", {{"x", {{1, 1, 2, 1}, {-9, 90}}}});
  write(
      "layers.yaml",
      "[{Input: {shape: [1, 2, 1]}}, {Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid}}]");
  run(kNoLauncher,
      {"--model", "layers.yaml", "--data", "data.h5", "--targets", "x", "--loss", "mse",
       "--rescale", "1/255", "--standardize", "--missing-value", "-9", "--out", "run"});
  EXPECT_THAT(run(kNoLauncher, exporting("built.keras")).err,
              HasSubstr("times 255 gives the data's units"));
  EXPECT_EQ(scores({"--model", "built.keras"}, "data.h5"),
            scores({"--model", "run/best.h5"}, "data.h5"));
  EXPECT_THAT(predicted({"--model", "built.keras"}, "gaps.h5"),
              Pointwise(FloatNear(1e-5F), predicted({"--model", "run/best.h5"}, "gaps.h5")));
}

TEST_F(SavedSettings, OutputsKeepTheirNamesBehindTheLayersThatRestoreTheirUnits) {
  write_hdf5("data.h5", {{"x", random_tensor({4, 2}, 1)},
                         {"price", {{4, 1}, {100, 300, 200, 700}}},
                         {"size", {{4, 1}, {1, 2, 3, 4}}}});
  write("layers.yaml", R"(
layers:
  - Input: {shape: [2], name: x}
  - Dense: {units: 1, name: price}
  - Dense: {units: 1, name: size, inputs: [x]}
outputs: [price, size]
)");
  run(kNoLauncher, {"--model", "layers.yaml", "--data", "data.h5", "--standardize", "--loss",
                    "{price: mse, size: mae}", "--metrics", "{price: mae}", "--out", "run"});
  run(kNoLauncher, exporting("built.keras"));
  std::vector<std::vector<float>> prices;
  std::vector<double> errors;
  for (const std::string model : {"run/best.h5", "built.keras"}) {
    run(kNoLauncher, {"predict", "--model", model, "--data", "data.h5", "--out", "p.h5"});
    prices.push_back(read_hdf5("p.h5", "predictions/price").values);
    const std::string line = scores({"--model", model}, "data.h5");
    errors.push_back(std::stod(line.substr(line.rfind(' '))));
  }
  EXPECT_THAT(prices[1], Pointwise(FloatNear(1e-3F), prices[0]));
  EXPECT_NEAR(errors[1], errors[0], 1e-2);
}

TEST_F(SavedSettings, ScalingIsNotBuiltInWhereItWouldMoveThePadding) {
  write_hdf5("data.h5", {{"x", {{2, 2, 1}, {5, 0, 7, 9}}}, {"y", {{2, 1}, {1, 2}}}});
  write("layers.yaml", "[{Input: {shape: [2, 1]}}, Masking, {SimpleRNN: {units: 1}}]");
  run(kNoLauncher, {"--model", "layers.yaml", "--data", "data.h5", "--loss", "mse", "--standardize",
                    "--out", "run"});
  EXPECT_TRUE(is_refused(start(kNoLauncher, exporting("built.keras")),
                         {"padding", "Leave out --with-preprocessing"}));
  EXPECT_THAT(run(kNoLauncher, exporting("m.keras")).err, HasSubstr("steps that are padding"));
  EXPECT_EQ(predicted({"--model", "m.keras"}, "data.h5"),
            predicted({"--model", "run/best.h5"}, "data.h5"));
}

}  // namespace
}  // namespace trainer::testing
