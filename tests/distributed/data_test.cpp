// The data pipeline through the real program: ranks, threads, the cache and packs change nothing.

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "formats/images/image.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

class Data : public RunTest {
 public:
  Data() { variables.push_back("TMPDIR=" + folder().string()); }

  static std::string pgm(int height, int width, const std::string& pixels) {
    return fmt::format("P5 {} {} 255\n{}", width, height, pixels);
  }

  static std::string noise(int count, unsigned seed) {
    std::mt19937 random(seed);
    std::string pixels(count, '\0');
    for (char& pixel : pixels) pixel = static_cast<char>(random());
    return pixels;
  }

  /// Three class folders of six images, of many sizes.
  void write_classes() const {
    unsigned seed = 0;
    for (const char* name : {"=cat", "dog", "emu"}) {
      for (int i = 0; i < 6; ++i) {
        write(fmt::format("pets/{}/{}.pgm", name, i), pgm(7 + i, 9, noise((7 + i) * 9, ++seed)));
      }
    }
    write("job.yaml", R"(
model:
  - Input: {shape: [6, 6, 1]}
  - RandomTranslation: {height_factor: 0.2, width_factor: 0.2}
  - Flatten
  - Dense: {units: 3, activation: softmax}
data: pets
rescale: 1/255
augment: [RandomFlip, {RandomRotation: {factor: 0.1}}, {RandomContrast: {factor: 0.2}}]
validation-split: 0.2
loss: sparse_categorical_crossentropy
optimizer: sgd
batch-size: 5
epochs: 2
)");
  }

  /// Images whose masks say where they are bright.
  void write_scans(const std::string& name, char white) const {
    for (int i = 0; i < 4; ++i) {
      std::string pixels = noise(20 * (13 + i), i);
      write(fmt::format("{}/images/{}.pgm", name, i), pgm(20, 13 + i, pixels));
      for (char& pixel : pixels) pixel = static_cast<unsigned char>(pixel) > 127 ? white : '\0';
      write(fmt::format("{}/masks/{}.pgm", name, i), pgm(20, 13 + i, pixels));
    }
  }

  std::vector<float> train(int ranks, const std::string& out, const Names& flags = {}) const {
    run(ranks, Names{"job.yaml", "--out", out} + flags);
    return read_weights(out + "/last.h5");
  }
};

TEST_F(Data, AugmentedImagesTrainAlikeOnAnyRanksAndThreadsAndFromCacheOrPack) {
  write_classes();
  const std::vector<float> weights =
      train(kNoLauncher, "plain", {"--cache-size", "0", "--loader-threads", "1"});
  EXPECT_THAT(read("plain/train.log"), HasSubstr("3 classes: '=cat' ("));
  EXPECT_THAT(train(3, "ranks", {"--loader-threads", "3"}), Pointwise(FloatNear(1e-6), weights));
  EXPECT_EQ(train(kNoLauncher, "cached"), weights);
  EXPECT_NE(train(kNoLauncher, "still", {"--augment", "[]"}), weights);

  run(kNoLauncher, {"pack", "--data", "pets", "--out", "pets.h5"});
  std::filesystem::rename(path("pets"), path("gone"));
  EXPECT_EQ(train(kNoLauncher, "packed", {"--data", "pets.h5"}), weights);
  std::string pack = read("pets.h5");
  pack[pack.find("P5 9 7") + 20] ^= 1;
  write("pets.h5", pack);
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--data", "pets.h5", "--out", "damaged"}),
                         {"pets.h5 is damaged"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"pack", "--data", "gone", "--out", "plain/last.h5"}),
                         {"no pack"}));
}

TEST_F(Data, ValidationNeverReadsTheTrainingPartOfItsFile) {
  const Tensor x = random_tensor({12, 3}, 1), x_val = random_tensor({5, 3}, 2);
  write_hdf5("named.h5", {{"x_train", x}, {"y_train", x}, {"x_val", x_val}, {"y_val", x_val}});
  write_hdf5("plain.h5", {{"x", x}, {"y", x}, {"x_val", x_val}, {"y_val", x_val}});
  write("job.yaml", "model: [{Input: {shape: [3]}}, {Dense: {units: 3}}]\nloss: mse\n");
  train(kNoLauncher, "named",
        {"--data", "named.h5", "--validation", "named.h5", "--inputs", "x_train", "--targets",
         "y_train"});
  train(kNoLauncher, "plain", {"--data", "plain.h5", "--validation", "plain.h5"});
  EXPECT_THAT(read("named/train.log"), HasSubstr("5 samples from named.h5 ('x_val', 'y_val')"));
  EXPECT_THAT(read("plain/train.log"), HasSubstr("5 samples from plain.h5 ('x_val', 'y_val')"));
}

TEST_F(Data, AnAutoencodersTargetsAreRescaledLikeItsInputs) {
  Tensor x = random_tensor({12, 3}, 1);
  write_hdf5("small.h5", {{"x", x}});
  for (float& value : x.values) value *= 4;
  write_hdf5("large.h5", {{"x", x}});
  write("job.yaml", "model: [{Input: {shape: [3]}}, {Dense: {units: 3}}]\nloss: mse\ntargets: x\n");
  EXPECT_EQ(train(kNoLauncher, "large", {"--data", "large.h5", "--rescale", "1/4"}),
            train(kNoLauncher, "small", {"--data", "small.h5"}));
}

TEST_F(Data, WindowsStayWithinTheirGroupsAfterTrainingToo) {
  std::string table = "site,v\n";
  for (int row = 0; row < 20; ++row) table += fmt::format("s{},{}\n", row / 10, row % 7);
  write("t.csv", table);
  write("job.yaml", R"(
model: [{Input: {shape: [3, 1]}}, Flatten, {Dense: {units: 1}}]
data: t.csv
targets: v
window: 3
split-by: site
loss: mse
)");
  train(kNoLauncher, "run");
  const Outcome outcome =
      run(kNoLauncher, {"evaluate", "--model", "run/last.h5", "--data", "t.csv", "--json"});
  EXPECT_EQ(parse_json(outcome.out).at("samples").text, "14");
}

TEST_F(Data, SkippingBadFilesEqualsDeletingThem) {
  write_classes();
  const std::vector<float> weights = train(kNoLauncher, "clean");
  write("pets/dog/2b.png", "\x89PNG\r\n\x1a\n and no more");
  write("pets/emu/9.pgm", pgm(5, 5, "short"));
  EXPECT_TRUE(
      is_refused(start(2, {"job.yaml", "--out", "stopped"}), {"pets/", "--skip-bad-samples"}));
  EXPECT_THAT(train(3, "skipped", {"--skip-bad-samples"}), Pointwise(FloatNear(1e-6), weights));
  EXPECT_THAT(read("skipped/train.log"),
              ::testing::AllOf(HasSubstr("2 bad samples skipped"), HasSubstr("2b.png")));
  run(kNoLauncher, {"pack", "--data", "pets", "--out", "pets.h5", "--skip-bad-samples"});
  EXPECT_EQ(train(kNoLauncher, "packed", {"--data", "pets.h5"}), weights);
}

TEST_F(Data, AResumeRepeatsTheDrawsAndNoticesOtherFilesOrTransforms) {
  write_classes();
  train(kNoLauncher, "resumed", {"--max-steps", "4"});
  EXPECT_EQ(train(kNoLauncher, "resumed", {"--resume"}), train(kNoLauncher, "whole"));
  const Names resume{"job.yaml", "--out", "resumed", "--resume"};
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, resume + Names{"--augment", "RandomFlip"}), {"'augment'"}));
  std::filesystem::rename(path("pets/dog/1.pgm"), path("pets/dog/1a.pgm"));
  EXPECT_TRUE(is_refused(start(kNoLauncher, resume), {"the data has changed"}));
}

TEST_F(Data, TheSavedClassesNameAndNumberLaterData) {
  write_classes();
  train(kNoLauncher, "run");
  std::filesystem::remove_all(path("pets/dog"));
  run(2, {"predict", "--model", "run/last.h5", "--data", "pets", "--out", "p.csv"});
  const Names rows = split(read("p.csv"), '\n');
  EXPECT_EQ(rows[0], "file,class,score_=cat,score_dog,score_emu");
  EXPECT_THAT(rows[12], HasSubstr("emu/5.pgm"));
  double loss = 0;
  for (int i = 0; i < 12; ++i) {
    loss -= std::log(std::stod(split(rows[1 + i], ',')[i < 6 ? 2 : 4])) / 12;
  }
  const Names evaluate{"evaluate", "--model", "run/last.h5", "--data", "pets", "--json"};
  EXPECT_NEAR(parse_json(run(kNoLauncher, evaluate).out).at("loss").number(), loss, 1e-5);
  std::filesystem::rename(path("pets/emu"), path("pets/emus"));
  EXPECT_TRUE(is_refused(start(kNoLauncher, evaluate), {"'emus'"}));
}

TEST_F(Data, MasksOfEitherWhiteTrainOnCropsAndArePredictedInTiles) {
  write_scans("white", '\xff');
  write_scans("one", '\1');
  write("job.yaml", R"(
model:
  - Input: {shape: [null, null, 1]}
  - Rescaling: {scale: 0.1, offset: -12.75}
  - Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid, use_bias: false, kernel_initializer: ones}
data: white
augment: [{RandomCrop: {height: 8, width: 8}}, RandomFlip]
loss: binary_crossentropy
metrics: [accuracy]
repeat: 16
epochs: 2
optimizer: sgd
)");
  EXPECT_EQ(train(kNoLauncher, "run"), train(kNoLauncher, "other", {"--data", "one"}));
  EXPECT_THAT(read_column("run/history.csv", "accuracy"), ::testing::ElementsAre(1, 1));
  EXPECT_EQ(read_json("run/summary.json").at("steps").integer(0), 4);

  const Names predict{"predict",      "--model",      "run/last.h5", "--data",
                      "white/images", "--batch-size", "5",           "--out"};
  run(3, predict + Names{"found"});
  for (int i = 0; i < 4; ++i) {
    Sample found, drawn;
    read_image(path(fmt::format("found/{}.png", i)), {}, found);
    read_image(path(fmt::format("white/masks/{}.pgm", i)), {}, drawn);
    EXPECT_EQ(found.shape(), drawn.shape());
    EXPECT_TRUE(std::ranges::equal(found.memory(), drawn.memory()));
  }
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"p.npy"}), {"differ in size"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"white/masks"}),
                         {"does not hold predictions"}));
  write("white/masks/2.pgm", pgm(20, 14, std::string(280, '\0')));
  EXPECT_TRUE(is_refused(start(2, {"job.yaml", "--out", "odd"}), {"2.pgm is 20x14", "20x15"}));
}

TEST_F(Data, StandardisingUsesTheTrainingPartAndKeepsTheOriginalUnits) {
  Tensor x = random_tensor({20, 2}, 1), far{{20}, {}}, near{{20}, {}};
  for (int i = 0; i < 20; ++i) {
    far.values.push_back(5000 + 300 * x.values[2 * i]);
    near.values.push_back(x.values[2 * i + 1] > 0 ? 1 : 0);
    x.values[2 * i] = 1000 + 50 * x.values[2 * i];
  }
  write_hdf5("data.h5", {{"x", x}, {"far", far}, {"near", near}});
  write("job.yaml", R"(
model:
  layers:
    - Input: {shape: [2], name: x}
    - Dense: {units: 1, name: far}
    - Dense: {units: 1, name: near, activation: sigmoid, inputs: [x]}
  outputs: [far, near]
data: data.h5
standardize: true
validation-split: 0.25
split: last
loss: [mse, binary_crossentropy]
metrics: {far: [mae]}
optimizer: sgd
learning-rate: 0.3
batch-size: 5
epochs: 6
)");
  const std::vector<float> weights = train(2, "run");
  run(3, {"predict", "--model", "run/last.h5", "--data", "data.h5", "--out", "p.h5"});
  const std::vector<float> predicted = read_hdf5("p.h5", "predictions/far").values;
  EXPECT_THAT(predicted, Pointwise(FloatNear(5), far.values));
  EXPECT_THAT(read_hdf5("p.h5", "predictions/near").shape, ::testing::ElementsAre(20, 1));
  double error = 0;
  for (int i = 15; i < 20; ++i) error += std::abs(predicted[i] - far.values[i]) / 5;
  EXPECT_NEAR(read_column("run/history.csv", "val_far_mae").back(), error, 2e-3);

  x.values.back() = far.values.back() = 1e5;
  write_hdf5("data.h5", {{"x", x}, {"far", far}, {"near", near}});
  EXPECT_THAT(train(kNoLauncher, "outlier"), Pointwise(FloatNear(1e-5), weights));
}

TEST_F(Data, AnInputAndAnOutputMayBeSingleNumbers) {
  const Tensor x = random_tensor({8}, 1);
  write_hdf5("data.h5", {{"x", x}, {"y", x}});
  write("job.yaml", R"(
model:
  - Input: {shape: []}
  - Reshape: {target_shape: [1]}
  - Dense: {units: 1, kernel_initializer: ones}
  - Reshape: {target_shape: []}
data: data.h5
standardize: true
loss: mse
optimizer: sgd
)");
  train(kNoLauncher, "run");
  run(kNoLauncher, {"predict", "--model", "run/last.h5", "--data", "data.h5", "--out", "p.h5"});
  const Tensor predicted = read_hdf5("p.h5", "predictions");
  EXPECT_EQ(predicted.shape, x.shape);
  EXPECT_THAT(predicted.values, Pointwise(FloatNear(1e-5), x.values));
}

TEST_F(Data, APackOfWindowsTrainsAndSplitsAsItsTable) {
  std::string table = "a,b\n";
  for (int i = 0; i < 60; ++i) {
    table += fmt::format("{},{}\n", std::sin(i), i == 20 ? "NA" : std::to_string(i % 7));
  }
  write("table.csv", table);
  write("job.yaml", R"(
model: [{Input: {shape: [4, 2]}}, Flatten, {Dense: {units: 1}}]
data: table.csv
inputs: a,b
targets: a
window: 4
standardize: true
validation-split: 0.2
loss: mse
)");
  run(kNoLauncher, {"pack", "--data", "table.csv", "--inputs", "a,b", "--targets", "a", "--window",
                    "4", "--out", "table.h5"});
  EXPECT_EQ(train(kNoLauncher, "packed", {"--data", "table.h5"}), train(kNoLauncher, "plain"));
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--data", "table.h5", "--targets", "b"}),
                         {"packed with another --targets"}));
  run(kNoLauncher,
      {"predict", "--model", "plain/last.h5", "--data", "table.csv", "--out", "p.csv"});
  EXPECT_THAT(read("p.csv"), ::testing::ContainsRegex("^sample,a\n.*table.csv:5,"));
}

}  // namespace
}  // namespace trainer::testing
