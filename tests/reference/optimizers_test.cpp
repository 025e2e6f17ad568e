// Each optimizer, clipping rule and schedule against model.fit, as optimizers.py recorded it.

#include <algorithm>

#include "formats/yaml.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Optimizers : public RunTest {
 public:
  void train(int ranks, const Config& optimizer, const Names& more) const {
    Config job = Config::map();
    job.set("model", reference.at("model"));
    job.set("optimizer", optimizer);
    write("job.yaml", to_yaml(job));
    Names arguments{"job.yaml", "--data", keras,          "--weights",    keras,
                    "--loss",   "mse",    "--no-shuffle", "--batch-size", "8"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    run(ranks, arguments);
  }

  std::vector<float> change(std::vector<float> trained) const {
    std::ranges::transform(trained, read_weights(keras), trained.begin(), std::minus{});
    return trained;
  }

  const std::string keras = source_file("tests/reference/keras_files/optimizers.h5");
  const Config reference = read_yaml(source_file("tests/reference/keras_files/optimizers.yaml"));
};

TEST_F(Optimizers, ChangeTheWeightsAsKerasDoes) {
  for (const Config& optimizer : reference.at("optimizers").items) {
    const bool clips_norm = optimizer.key.ends_with("clipnorm");
    train(clips_norm ? 3 : kNoLauncher, optimizer, {"--epochs", "4", "--out", optimizer.key});
    EXPECT_LE(relative_error(change(read_weights(optimizer.key + "/last.h5")),
                             change(read_hdf5(keras, "trained/" + optimizer.key).values)),
              1e-4)
        << optimizer.key;
  }
}

TEST_F(Optimizers, ResumeWithTheirStateAndTheirPlaceInTheSchedule) {
  for (const std::string name : {"nadam", "adagrad", "averaged", "cosine"}) {
    const Config& optimizer = reference.at("optimizers").at(name);
    train(kNoLauncher, optimizer, {"--max-steps", "12", "--out", name});
    train(kNoLauncher, optimizer, {"--max-steps", "5", "--out", name + "2"});
    train(kNoLauncher, optimizer, {"--max-steps", "12", "--out", name + "2", "--resume"});
    EXPECT_EQ(read_weights(name + "2/last.h5"), read_weights(name + "/last.h5")) << name;
  }
}

TEST_F(Optimizers, ValidationScoresTheAveragedWeightsThatAreSaved) {
  const Tensor x = read_hdf5(keras, "x");
  write_hdf5("held.h5", {{"x", random_tensor(x.shape, 1)}, {"y", read_hdf5(keras, "y")}});
  train(2, reference.at("optimizers").at("averaged"), {"--validation", "held.h5", "--out", "run"});
  const Outcome scores =
      run(kNoLauncher, {"evaluate", "--model", "run/best.h5", "--data", "held.h5", "--json"});
  EXPECT_NEAR(parse_json(scores.out).at("loss").number(),
              read_column("run/history.csv", "val_loss")[0], 1e-5);
}

TEST_F(Optimizers, AWarmUpScalesAScheduleGivenAsTheLearningRate) {
  train(kNoLauncher, Config::scalar("sgd"),
        {"--epochs", "3", "--warmup-steps", "6", "--out", "run", "--learning-rate",
         "{PiecewiseConstantDecay: {boundaries: [5], values: [0.1, 0.01]}}"});
  using ::testing::DoubleNear;
  EXPECT_THAT(read_column("run/history.csv", "learning_rate"),
              ::testing::ElementsAre(DoubleNear(0.05, 1e-9), DoubleNear(0.1, 1e-9),
                                     DoubleNear(0.01, 1e-9)));
}

}  // namespace
}  // namespace trainer::testing
