// A model that trains on crops is scored on what predict makes of whole images.

#include <fmt/format.h>

#include <cmath>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

class WholeImages : public RunTest {
 public:
  static constexpr std::int64_t kImages = 3, kHeight = 22, kWidth = 18;

  WholeImages() { variables.push_back("TMPDIR=" + folder().string()); }

  /// Masks that say where an image is bright. The last three rows say the opposite, so a central
  /// crop would score otherwise.
  static Tensor masks_of(const Tensor& images) {
    Tensor masks = images;
    for (std::size_t i = 0; i < masks.values.size(); ++i) {
      const bool is_low = static_cast<std::int64_t>(i) / kWidth % kHeight >= kHeight - 3;
      masks.values[i] = (images.values[i] > 0) != is_low ? 1 : 0;
    }
    return masks;
  }

  void write_job(const std::string& layers, const std::string& rest) const {
    const Tensor x = random_tensor({4, kHeight, kWidth, 1}, 1);
    write_hdf5("train.h5", {{"x", x}, {"y", masks_of(x)}});
    write_hdf5("held.h5", {{"x", images}, {"y", masks}});
    write("job.yaml", fmt::format("model: {}\ndata: train.h5\nvalidation: held.h5\nbatch-size: 4\n"
                                  "learning-rate: 0.1\nepochs: 2\n{}",
                                  layers, rest));
  }

  Tensor predict() const {
    run(kNoLauncher, {"predict", "--model", "run/last.h5", "--data", "held.h5", "--out", "p.npy"});
    return read_npy("p.npy");
  }

  double validated(const std::string& score, const std::string& out = "run") const {
    return read_column(out + "/history.csv", "val_" + score).back();
  }

  static double cross_entropy(const Tensor& truth, const Tensor& predicted,
                              const Tensor* weights = nullptr) {
    double sum = 0;
    for (std::size_t i = 0; i < truth.values.size(); ++i) {
      const double p = predicted.values.at(i);
      sum -= std::log(truth.values[i] > 0 ? p : 1 - p) * (weights ? weights->values[i] : 1);
    }
    return sum / static_cast<double>(truth.values.size());
  }

  static double dice(const Tensor& truth, const Tensor& predicted) {
    double both = 0, sizes = 0;
    for (std::size_t i = 0; i < truth.values.size(); ++i) {
      const double yes = predicted.values.at(i) >= 0.5 ? 1 : 0;
      both += yes * truth.values[i];
      sizes += yes + truth.values[i];
    }
    return 2 * both / sizes;
  }

  const Tensor images = random_tensor({kImages, kHeight, kWidth, 1}, 2);
  const Tensor masks = masks_of(images);
};

constexpr const char* kCropsOfEight =
    "augment: [{RandomCrop: {height: 8, width: 8}}]\nloss: binary_crossentropy\nmetrics: [Dice]\n";

TEST_F(WholeImages, ValidationAndEvaluateScoreThePredictionsOnAnyRanks) {
  write_job(
      "[{Input: {shape: [8, 8, 1]}}, {Conv2D: {filters: 1, kernel_size: 3, padding: same, "
      "activation: sigmoid, kernel_regularizer: {L2: {l2: 0.1}}}}]",
      kCropsOfEight);
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const Tensor predicted = predict();
  ASSERT_EQ(predicted.shape, masks.shape);
  double penalty = 0;
  for (const double weight : read_hdf5("run/last.h5", "weights/conv2d/kernel").values) {
    penalty += 0.1 * weight * weight;
  }
  const double loss = cross_entropy(masks, predicted) + penalty;
  EXPECT_NEAR(validated("loss"), loss, 1e-5);
  EXPECT_NEAR(validated("Dice"), dice(masks, predicted), 1e-6);

  run(3, {"job.yaml", "--out", "shared", "--validate-on", "all"});
  EXPECT_NEAR(validated("loss", "shared"), loss, 1e-5);
  const std::string line = run(2, {"evaluate", "--model", "run/last.h5", "--data", "held.h5"}).out;
  EXPECT_THAT(line, HasSubstr(fmt::format("3 samples: loss {:.4f}, Dice {:.4f}", loss,
                                          dice(masks, predicted))));
}

TEST_F(WholeImages, AnOutputSmallerThanItsInputStillCoversTheImage) {
  write_job(
      "[{Input: {shape: [8, 8, 1]}}, {Conv2D: {filters: 1, kernel_size: 3, activation: sigmoid}}]",
      kCropsOfEight);
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const Tensor predicted = predict();
  ASSERT_EQ(predicted.shape, masks.shape);
  EXPECT_NEAR(validated("loss"), cross_entropy(masks, predicted), 1e-5);

  // Each pixel is the convolution of its own surroundings, whichever tile gave it.
  const Tensor kernel = read_hdf5("run/last.h5", "weights/conv2d/kernel");
  const double bias = read_hdf5("run/last.h5", "weights/conv2d/bias").values[0];
  for (const std::int64_t pixel : {kWidth + 1, 9 * kWidth + 7, 20 * kWidth + 16}) {
    double sum = bias;
    for (std::int64_t i = 0; i < 9; ++i) {
      sum += kernel.values[i] * images.values[pixel + (i / 3 - 1) * kWidth + i % 3 - 1];
    }
    EXPECT_NEAR(predicted.values[pixel], 1 / (1 + std::exp(-sum)), 1e-5);
  }
}

TEST_F(WholeImages, AModelsOwnCropKeepsItsMaskInPlaceAndIsTiled) {
  write_job(
      "[{Input: {shape: [22, 18, 1]}}, {RandomCrop: {height: 8, width: 8}}, "
      "{Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid}}]",
      "loss: binary_crossentropy\nmetrics: [Dice]\nrepeat: 20\n");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const Tensor predicted = predict();
  ASSERT_EQ(predicted.shape, masks.shape);
  EXPECT_NEAR(validated("Dice"), dice(masks, predicted), 1e-6);
  EXPECT_GT(validated("Dice"), 0.8);  // 19 of 22 rows can be right.
  EXPECT_GT(read_column("run/history.csv", "Dice").back(), 0.85);
}

TEST_F(WholeImages, SeveralOutputsAndWeightsAreScoredWhole) {
  const Tensor kinds = random_labels({kImages, 1}, 2, 3);
  Tensor weights = random_labels(masks.shape, 3, 4);
  const auto write_data = [&](const char* name, const Tensor& x) {
    write_hdf5(name, {{"x", x},
                      {"mask", masks},
                      {"kind", kinds},
                      {"w", weights},
                      {"ones", {{kImages}, {1, 1, 1}}}});
  };
  write_data("train.h5", random_tensor(images.shape, 5));
  write_data("held.h5", images);
  write("job.yaml", R"(
model:
  layers:
    - Input: {shape: [8, 8, 1]}
    - Conv2D: {filters: 1, kernel_size: 3, padding: same, activation: sigmoid, name: mask}
    - GlobalMaxPooling2D
    - Dense: {units: 1, activation: sigmoid, name: kind}
  outputs: [mask, kind]
data: train.h5
validation: held.h5
inputs: x
sample-weights: [w, ones]
augment: [{RandomCrop: {height: 8, width: 8}}]
loss: binary_crossentropy
)");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  run(kNoLauncher, {"predict", "--model", "run/last.h5", "--data", "held.h5", "--out", "p.h5"});
  EXPECT_NEAR(validated("mask_loss"),
              cross_entropy(masks, read_hdf5("p.h5", "predictions/mask"), &weights), 1e-5);
  EXPECT_NEAR(validated("kind_loss"), cross_entropy(kinds, read_hdf5("p.h5", "predictions/kind")),
              1e-5);
}

TEST_F(WholeImages, FilesOfSeveralSizesCountByTheirPixels) {
  // The model gives 1/2 everywhere, so its accuracy is the share of black pixels: 40 of 40 + 144.
  write("scans/images/a.pgm", "P5 8 5 255\n" + std::string(40, 'a'));
  write("scans/masks/a.pgm", "P5 8 5 255\n" + std::string(40, '\0'));
  write("scans/images/b.pgm", "P5 9 16 255\n" + std::string(144, 'b'));
  write("scans/masks/b.pgm", "P5 9 16 255\n" + std::string(144, '\1'));
  write("job.yaml",
        "model: [{Input: {shape: [null, null, 1]}}, {Conv2D: {filters: 1, kernel_size: 1, "
        "activation: sigmoid, kernel_initializer: zeros}}]\ndata: scans\nlearning-rate: 0\n"
        "augment: [{RandomCrop: {height: 8, width: 8}}]\nloss: binary_crossentropy\n"
        "metrics: [accuracy]\n");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  EXPECT_THAT(run(kNoLauncher, {"evaluate", "--model", "run/last.h5", "--data", "scans"}).out,
              HasSubstr(fmt::format("2 samples: loss 0.6931, accuracy {:.4f}", 40.0 / 184)));
}

TEST_F(WholeImages, TheEpochsLineAndTheReportLeadWithTheForeground) {
  write_job(
      "[{Input: {shape: [22, 18, 1]}}, {Conv2D: {filters: 2, kernel_size: 1, activation: "
      "softmax}}]",
      "loss: sparse_categorical_crossentropy\nmetrics: [accuracy, mse, Dice]\n"
      "callbacks: [{ModelCheckpoint: {monitor: val_Dice_foreground}}]\n");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  EXPECT_THAT(read("run/train.log"),
              HasSubstr(fmt::format("val_Dice_foreground {:.4f}, val_Dice {:.4f} (",
                                    validated("Dice_class_1"), validated("Dice"))));
  EXPECT_THAT(read("run/history.csv"), Not(HasSubstr("foreground")));
  const std::string page = read("run/report.html");
  EXPECT_LT(page.find("val_Dice_foreground, best epoch"), page.find("val_loss, best epoch"));
  EXPECT_THAT(page, HasSubstr("the best by val_Dice_foreground"));
  EXPECT_THAT(page, Not(HasSubstr("val_Dice_class_0, best epoch")));
}

TEST_F(WholeImages, AModelThatTrainsOnKeepsItsCrops) {
  write_job(
      "[{Input: {shape: [8, 8, 1]}}, {Conv2D: {filters: 1, kernel_size: 1, activation: sigmoid}}]",
      "loss: bce\naugment: [RandomFlip, {RandomCrop: {height: 8, width: 8}}]");
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  const Names more{"--model", "run/last.h5", "--data", "train.h5", "--out", "more", "--resume"};
  EXPECT_THAT(run(kNoLauncher, more).err, HasSubstr("cropped at random"));
  EXPECT_THAT(read("more/job.yaml"), Not(HasSubstr("RandomFlip")));
  run(kNoLauncher, more + Names{"--epochs", "2"});
}

}  // namespace
}  // namespace trainer::testing
