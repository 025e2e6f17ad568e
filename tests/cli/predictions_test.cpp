// A prediction for every row, in the form that the output has.

#include <fmt/format.h>

#include <cmath>

#include "formats/checkpoint.h"
#include "formats/images/image.h"
#include "formats/images/image_writer.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FloatNear;
using ::testing::Pointwise;

/// Most models here have fixed weights, so that the right result is known.
class Predictions : public RunTest {
 public:
  void train(const std::string& layers, const Names& flags) const {
    write("model.yaml", layers);
    run(kNoLauncher,
        Names{"--model", "model.yaml", "--learning-rate", "0", "--out", "run", "--overwrite"} +
            flags);
  }

  static Names predict(const std::string& data, const std::string& out,
                       const std::string& model = "run/best.h5") {
    return {"predict", "--model", model, "--data", data, "--out", out};
  }

  Names table(const std::string& data, const Names& flags = {}) const {
    run(kNoLauncher, predict(data, "p.csv") + flags);
    Names lines = split(read("p.csv"), '\n');
    std::erase(lines, "");
    return lines;
  }

  /// `name` has no ending.
  void draw(const std::string& name, const Tensor& pixels, int bits = 8) const {
    Sample image;
    std::ranges::copy(pixels.values, image.make_floats(pixels.shape).begin());
    std::filesystem::create_directories(path(name).parent_path());
    write_image(path(name + image_extension(pixels.shape, {bits})), image, {bits});
  }

  std::vector<float> pixels(const std::string& name) const {
    Sample image;
    read_image(path(name), {}, image);
    std::vector<float> values(image.size());
    image.to_floats(values.data());
    return values;
  }

  /// Makes run/best.h5 like the checkpoints that did not say what their outputs are.
  void forget_kinds() const {
    const CheckpointFile file(path("run/best.h5"));
    CheckpointContents contents{file.job(), file.progress(), file.history()};
    Config blank = Config::map();
    for (const char* side : {"inputs", "targets"}) blank.set(side, Config::list({Config::map()}));
    contents.job.set("preprocessing", blank);
    const Tensor kernel = read_hdf5("run/best.h5", "weights/conv2d/kernel");
    const Tensor bias = read_hdf5("run/best.h5", "weights/conv2d/bias");
    contents.arrays = {
        {"weights/conv2d/kernel", kernel.shape, Hdf5Array::from_memory(kernel.values.data())},
        {"weights/conv2d/bias", bias.shape, Hdf5Array::from_memory(bias.values.data())}};
    write_checkpoint(path("run/best.h5"), contents);
  }

  static constexpr const char* kCopy = R"(
- Input: {shape: [2, 2, 1]}
- Conv2D: {filters: 1, kernel_size: 1, kernel_initializer: ones}
)";
  /// It gives its inputs, less 0.5.
  static std::string centred(const std::string& shape) {
    return fmt::format(
        "- Input: {{shape: [{}]}}\n"
        "- BatchNormalization: {{momentum: 1, epsilon: 1e-9}}\n"
        "- Rescaling: {{scale: 1, offset: -0.5}}\n",
        shape);
  }
};

TEST_F(Predictions, AnImageComesBackInItsOwnUnitsAndDepth) {
  struct Case {
    int bits;
    std::vector<float> values;
    Names flags;
    std::string file;
  };
  for (const Case& one :
       {Case{8, {0, 60, 200, 255}, {"--rescale", "1/255"}, "a.png"},
        {16, {0, 300, 4000, 65535}, {"--rescale", "1/65535"}, "a.png"},
        {32, {-2.5F, 0.25F, 7, 90.5F}, {"--rescale", "2", "--standardize"}, "a.tif"}}) {
    const std::string data = fmt::format("data{}", one.bits);
    draw(data + "/a", {{2, 2, 1}, one.values}, one.bits);
    train(kCopy, Names{"--data", data, "--targets", "x", "--loss", "mse"} + one.flags);
    run(kNoLauncher, predict(data, data + "/out"));
    EXPECT_THAT(pixels(data + "/out/" + one.file), Pointwise(FloatNear(1e-4F), one.values));
    EXPECT_THAT(run(kNoLauncher, predict(data, data + "/out")).err, HasSubstr("Wrote 1 image"));
  }
}

TEST_F(Predictions, AModelThatScalesItsInputItselfGetsTheFactorForItsTargets) {
  draw("data/a", {{2, 2, 1}, {0, 0, 255, 255}});
  const std::string layers = R"(
- Input: {shape: [2, 2, 1]}
- Rescaling: {scale: 1/255}
- Conv2D: {filters: 1, kernel_size: 1, kernel_initializer: ones, activation: sigmoid}
)";
  const Names flags{"--data", "data", "--targets", "x", "--loss", "mse"};
  write("model.yaml", layers);
  EXPECT_TRUE(is_refused(start(kNoLauncher, Names{"--model", "model.yaml"} + flags),
                         {"--rescale-targets 1/255"}));
  train(layers, flags + Names{"--rescale-targets", "1/255"});
  run(kNoLauncher, predict("data", "out"));
  // 255 times the sigmoid of 0 and of 1.
  EXPECT_THAT(pixels("out/a.png"), Pointwise(FloatNear(0.6F), {127.5F, 127.5F, 186.4F, 186.4F}));
}

TEST_F(Predictions, SuperResolutionKeepsItsLargerSize) {
  const std::vector<float> large{10, 10, 20, 20, 10, 10, 20, 20, 30, 30, 40, 40, 30, 30, 40, 40};
  draw("data/small/a", {{2, 2, 1}, {10, 20, 30, 40}});
  draw("data/large/a", {{4, 4, 1}, large});
  train(kCopy + std::string("- UpSampling2D"), {"--data", "data", "--inputs", "small", "--targets",
                                                "large", "--loss", "mse", "--rescale", "1/255"});
  run(kNoLauncher, predict("data", "out"));
  EXPECT_EQ(pixels("out/a.png"), large);
}

TEST_F(Predictions, EachSigmoidChannelGetsAMaskOfItsOwn) {
  draw("data/images/a", {{1, 2, 3}, {255, 255, 0, 0, 255, 0}});
  for (const std::string name : {"road", "car", "tree"}) {
    draw("data/" + name + "/a", {{1, 2, 1}, {0, 255}});
  }
  for (const bool is_logits : {false, true}) {
    train(centred("1, 2, 3") + (is_logits ? "" : "- Activation: {activation: sigmoid}"),
          {"--data", "data", "--inputs", "images", "--targets", "road,car,tree", "--loss",
           fmt::format("{{BinaryCrossentropy: {{from_logits: {}}}}}", is_logits)});
    run(kNoLauncher, predict("data", "out"));
    EXPECT_THAT(pixels("out/road/a.png"), ElementsAre(255, 0));
    EXPECT_THAT(pixels("out/car/a.png"), ElementsAre(255, 255));
    EXPECT_THAT(pixels("out/tree/a.png"), ElementsAre(0, 0));
  }
}

TEST_F(Predictions, EachLabelGetsAColumnWithItsProbability) {
  write("tags.csv", "a,b,cloud,road\n0.5,2.5,0,1\n1,0,1,1\n");
  train(centred("2"), {"--data", "tags.csv", "--targets", "cloud,road", "--loss",
                       "{BinaryCrossentropy: {from_logits: true}}"});
  EXPECT_EQ(table("tags.csv")[0], "sample,cloud,road");
  EXPECT_NEAR(read_column("p.csv", "cloud")[0], 0.5, 1e-5);
  EXPECT_NEAR(read_column("p.csv", "road")[0], 1 / (1 + std::exp(-2.0)), 1e-5);
}

TEST_F(Predictions, OnlyAnOutputOfClassesGetsAClass) {
  write_hdf5("steps.h5", {{"x", {{1, 2, 2}, {1, 0, 0, 1}}}, {"y", {{1, 2}, {0, 1}}}});
  train(centred("2, 2"),
        {"--data", "steps.h5", "--loss", "{SparseCategoricalCrossentropy: {from_logits: true}}"});
  EXPECT_THAT(table("steps.h5"),
              ElementsAre("sample,class_1,score_0_1,score_1_1,class_2,score_0_2,score_1_2",
                          "0,0,0.5,-0.5,1,-0.5,0.5"));

  write_hdf5("one.h5", {{"x", {{2, 1}, {0, 1}}}, {"y", {{2, 1}, {0, 1}}}});
  train(centred("1") + "- Activation: {activation: sigmoid}",
        {"--data", "one.h5", "--loss", "contrastive"});
  EXPECT_EQ(table("one.h5")[0], "sample,prediction");

  write_hdf5("two.h5", {{"x", {{2, 2}, {0, 1, 2, 3}}}, {"y", {{2, 2}, {0.2F, 0.4F, 0.6F, 0.8F}}}});
  train(centred("2") + "- Activation: {activation: sigmoid}",
        {"--data", "two.h5", "--loss", "mse"});
  EXPECT_EQ(table("two.h5")[0], "sample,prediction_0,prediction_1");
  EXPECT_EQ(table("two.h5", {"--output-kind", "relative-points"})[0], "sample,x_1,y_1");
}

TEST_F(Predictions, OutputsThatAreNoPicturesGetATableBesideThoseThatAre) {
  write_hdf5("data.h5", {{"x", {{1, 2, 2, 1}, {-1, 2, 3, -8}}},
                         {"mask", {{1, 2, 2, 1}, {0, 1, 1, 0}}},
                         {"level", {{1, 1}, {5}}}});
  train(R"(
layers:
  - Input: {shape: [2, 2, 1], name: x}
  - Conv2D: {filters: 1, kernel_size: 1, kernel_initializer: ones, activation: sigmoid, name: mask}
  - GlobalMaxPooling2D: {inputs: [x], name: level}
outputs: [level, mask]
)",
        {"--data", "data.h5", "--loss", "[mse, bce]"});
  run(kNoLauncher, predict("data.h5", "out"));
  EXPECT_THAT(pixels("out/000000.png"), ElementsAre(0, 1, 1, 0));
  EXPECT_EQ(read("out/predictions.csv"), "sample,prediction\n0,3\n");
}

TEST_F(Predictions, AFileThatLeavesItsOutputOpenIsRefusedWithTheLinesThatSettleIt) {
  draw("data/a", {{2, 2, 1}, {0, 60, 200, 255}});
  write("model.yaml", kCopy);
  run(kNoLauncher, {"export", "--model", "model.yaml", "--out", "model.onnx"});
  const Names command = predict("data", "out", "model.onnx") + Names{"--rescale", "1/255"};
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, command), {"--output-kind image", "--output-kind mask"}));
  run(kNoLauncher, command + Names{"--output-kind", "image"});
  EXPECT_THAT(pixels("out/a.png"), ElementsAre(0, 60, 200, 255));
  run(kNoLauncher, command + Names{"--output-kind", "mask"});
  EXPECT_THAT(pixels("out/a.png"), ElementsAre(0, 1, 1, 1));
}

TEST_F(Predictions, AnEarlierCheckpointsLossAndTargetsTellWhatItsOutputIs) {
  draw("data/images/a", {{2, 2, 1}, {0, 60, 200, 255}});
  draw("data/masks/a", {{2, 2, 1}, {0, 1, 1, 1}});
  train(kCopy, {"--data", "data/images", "--targets", "x", "--loss", "mse", "--rescale", "1/255"});
  forget_kinds();
  run(kNoLauncher, predict("data/images", "out"));
  EXPECT_THAT(pixels("out/a.png"), ElementsAre(0, 60, 200, 255));

  train(kCopy + std::string("- Activation: {activation: sigmoid}"),
        {"--data", "data", "--loss", "bce", "--rescale", "1/255"});
  forget_kinds();
  run(kNoLauncher, predict("data/images", "out"));
  EXPECT_THAT(pixels("out/a.png"), ElementsAre(0, 1, 1, 1));
}

TEST_F(Predictions, ABadSampleKeepsItsPlace) {
  write_hdf5("train.h5", {{"x", {{2, 2}, {0, 1, 1, 0}}}, {"y", {{2}, {1, 0}}}});
  train(centred("2"),
        {"--data", "train.h5", "--loss", "{SparseCategoricalCrossentropy: {from_logits: true}}"});
  write_hdf5("new.h5", {{"x", {{6, 2}, {NAN, 0, 1, 2, 4, 3, 0, NAN, 5, 6, NAN, 0}}}});
  const Names skip{"--skip-bad-samples", "--batch-size", "3"};
  EXPECT_THAT(table("new.h5", skip),
              ElementsAre("sample,class,score_0,score_1", "0,,nan,nan", "1,1,0.5,1.5",
                          "2,0,3.5,2.5", "3,,nan,nan", "4,1,4.5,5.5", "5,,nan,nan"));
  const std::vector<float> rows{NAN, NAN, 0.5, 1.5, 3.5, 2.5, NAN, NAN, 4.5, 5.5, NAN, NAN};
  run(kNoLauncher, predict("new.h5", "p.npy") + skip);
  run(2, predict("new.h5", "p.h5") + skip);
  for (const Tensor& written : {read_npy("p.npy"), read_hdf5("p.h5", "predictions")}) {
    EXPECT_THAT(written.values, Pointwise(::testing::NanSensitiveFloatEq(), rows));
  }
}

TEST_F(Predictions, ARowWithAGapKeepsItsPlace) {
  write("train.csv", "a,b,y\n1,2,3\n2,2,4\n");
  train("[{Input: {shape: [2]}}, {Dense: {units: 1, kernel_initializer: ones}}]",
        {"--data", "train.csv", "--loss", "mse"});
  write("new.csv", "a,b\n1,1\n2,\n3,3\n,4\n");
  EXPECT_THAT(table("new.csv"), ElementsAre("sample,y", EndsWith(":2,2"), EndsWith(":3,nan"),
                                            EndsWith(":4,6"), EndsWith(":5,nan")));
  run(kNoLauncher, predict("new.csv", "p.npy"));
  EXPECT_THAT(read_npy("p.npy").values,
              Pointwise(::testing::NanSensitiveFloatEq(), std::vector<float>{2, NAN, 6, NAN}));
}

TEST_F(Predictions, AMaskHasTheColoursThatItsLabelsGave) {
  draw("data/images/a", {{1, 3, 3}, {255, 0, 0, 0, 255, 0, 0, 0, 255}});
  const std::vector<float> colours{0, 0, 0, 128, 128, 128, 255, 0, 16};
  draw("data/masks/a", {{1, 3, 3}, colours});
  train(centred("1, 3, 3") + "- Softmax",
        {"--data", "data", "--loss", "sparse_categorical_crossentropy", "--rescale", "1/255",
         "--labels", R"({0: background, 128: liver, "#ff0010": tumour})"});
  run(kNoLauncher, predict("data", "out"));
  EXPECT_EQ(pixels("out/a.png"), colours);
}

TEST_F(Predictions, AWindowWithAGapKeepsItsPlaceAndItsDate) {
  const std::string days = "day,sales\n2024-03-01,1\n2024-03-02,2\n";
  write("train.csv", days + "2024-03-03,3\n2024-03-04,4\n");
  train("[{Input: {shape: [2, 1]}}, Flatten, {Dense: {units: 1, kernel_initializer: ones}}]",
        {"--data", "train.csv", "--loss", "mse", "--window", "2", "--time", "day", "--inputs",
         "sales", "--targets", "sales"});
  write("new.csv", days + "2024-03-03,\n2024-03-04,4\n2024-03-05,5\n");
  EXPECT_THAT(
      table("new.csv"),
      ElementsAre("sample,day,sales", EndsWith(",2024-03-02,3"), EndsWith(",2024-03-03,nan"),
                  EndsWith(",2024-03-04,nan"), EndsWith(",2024-03-05,9")));
}

}  // namespace
}  // namespace trainer::testing
