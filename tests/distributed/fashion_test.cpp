#include "data/sources/source.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using FashionMnist = RunTest;

TEST_F(FashionMnist, FourRanksReachTheScoreAndPredictAgreesWithIt) {
  const std::string data =
      environment("TRAINER_FASHION_MNIST").value_or("/usr/share/datasets/fashion-mnist");
  if (!std::filesystem::exists(data)) {
    GTEST_SKIP() << "The package dataset-fashion-mnist is not installed.";
  }
  run(4, {source_file("examples/fashion-mnist/job.yaml"), "--data", data, "--validation", data,
          "--cache-dir", "cache", "--out", "run"});
  const double reported = read_column("run/history.csv", "val_accuracy").at(1);
  EXPECT_GE(reported, 0.87);

  run(2, {"predict", "--model", "run/last.h5", "--data", data, "--cache-dir", "cache", "--out",
          "p.npy"});
  const Tensor predictions = read_npy("p.npy");
  ASSERT_EQ(predictions.shape, (Shape{10000, 10}));
  std::vector<float> labels(10000);
  open_source(data, {Purpose::testing, path("cache")})
      .arrays.at(1)
      .open()
      ->read_floats(0, 10000, labels.data());
  int right = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::span<const float> row = std::span(predictions.values).subspan(10 * i, 10);
    right += static_cast<float>(std::ranges::max_element(row) - row.begin()) == labels[i] ? 1 : 0;
  }
  EXPECT_DOUBLE_EQ(reported, right / 10000.0);
}

}  // namespace
}  // namespace trainer::testing
