// Several networks in one step. tests/python/test_phases.py holds them to PyTorch.

#include <cmath>

#include "support/adversarial_job.h"

namespace trainer::testing {
namespace {

class Phases : public RunTest {
 protected:
  void SetUp() override { write_adversarial_job(*this, 17); }

  std::vector<float> train(int ranks, const std::string& out, const Names& flags = {}) const {
    run(ranks, Names{"job.yaml", "--out", out} + flags);
    return read_weights(out + "/last.h5");
  }

  Outcome with_phases(const std::string& phases) const {
    return start(kNoLauncher, {"job.yaml", "--out", "run", "--overwrite", "--phases", phases});
  }

  /// One linear network from `inputs` numbers to one, with zero weights.
  void write_line_job(const std::string& phases, int inputs = 1) const {
    write_hdf5("data.h5",
               {{"x", {{4000, inputs}, std::vector<float>(std::size_t{4000} * inputs, 1)}}});
    write("job.yaml", "networks: {line: [{Input: {shape: [" + std::to_string(inputs) +
                          "]}}, {Dense: {units: 1, use_bias: false, kernel_initializer: zeros}}]}\n"
                          "data: data.h5\noptimizer: sgd\nbatch-size: 4000\nphases: " +
                          phases);
  }
};

TEST_F(Phases, AnyRankCountGivesOneResultAndAResumedRunItsBits) {
  write_hdf5("held.h5", {{"x", random_tensor({11, 6, 6, 1}, 9)}});
  const Names flags{"--epochs", "2", "--validation", "held.h5"};
  const std::vector<float> alone = train(kNoLauncher, "one", flags),
                           shared = train(3, "three", flags);
  EXPECT_LE(relative_error(shared, alone), 1e-4);
  for (const char* column : {"critic_loss", "generator_loss", "val_critic_loss"}) {
    EXPECT_NEAR(read_column("three/history.csv", column).at(1),
                read_column("one/history.csv", column).at(1), 1e-4);
  }
  train(3, "broken", flags + Names{"--max-steps", "4"});
  EXPECT_EQ(train(3, "broken", flags + Names{"--resume"}), shared);
  EXPECT_EQ(read("broken/history.csv"), read("three/history.csv"));
  EXPECT_LE(relative_error(train(3, "sharded", flags + Names{"--shard-optimizer", "on"}), alone),
            1e-4);
  EXPECT_EQ(train(kNoLauncher, "small", flags + Names{"--recompute", "on"}), alone);
  EXPECT_THAT(read("one/report.html"), HasSubstr("<h2>Samples</h2>"));
  EXPECT_EQ(read_weights("one/best.h5"), alone);

  run(kNoLauncher, {"one/job.yaml", "--out", "again"});
  EXPECT_EQ(read_weights("again/last.h5"), alone);
  EXPECT_TRUE(is_refused(
      start(kNoLauncher,
            {"one/job.yaml", "--out", "one", "--resume", "--phases",
             "[{train: critic, loss: 'critic(generator(random.normal(5))) - critic(x)'}]"}),
      {"cannot resume", "number of phases"}));
}

TEST_F(Phases, DrawsHaveTheirDistributionAndEachRepeatItsOwn) {
  // With a rate of 1, the weight becomes minus the mean of what multiplies it.
  const auto mean_of = [&](const std::string& draws, const std::string& more = "") {
    write_line_job("[{train: line, learning-rate: 1, " + more + "loss: '-line(x) * " + draws +
                   "'}]");
    return train(kNoLauncher, "run", {"--overwrite"}).at(0);
  };
  EXPECT_NEAR(mean_of("random.normal(1, 3, 2)"), 3, 0.15);
  EXPECT_NEAR(mean_of("square(random.normal(1, stddev=2))"), 4, 0.4);
  EXPECT_NEAR(mean_of("square(random.uniform(1, -3, 3))"), 3, 0.2);
  EXPECT_NEAR(mean_of("random.randint(1, 2, 5)"), 3, 0.06);
  EXPECT_NEAR(mean_of("random.normal(1) * random.normal(1)"), 0, 0.07);
  const float once = mean_of("random.uniform(1)"),
              thrice = mean_of("random.uniform(1)", "repeat: 3, ");
  EXPECT_NEAR(thrice, 1.5, 0.04);
  EXPECT_GT(std::abs(thrice - 3 * once), 1e-5);
}

TEST_F(Phases, TwoPhasesMayTrainOneNetworkInMicroBatches) {
  write_line_job(
      "[{train: line, learning-rate: 0.25, loss: 'mse(2, line(x))'}, {train: line, learning-rate: "
      "0.25, loss: 'mse(-3, line(x))'}]");
  // 0 moves halfway to 2, and then halfway to -3.
  EXPECT_NEAR(train(2, "run", {"--micro-batch", "900"}).at(0), -1, 1e-5);
  EXPECT_NEAR(read_column("run/history.csv", "line_2_loss").at(0), 16, 1e-4);
}

TEST_F(Phases, OneNetworkIsSampledPredictedAndExported) {
  train(kNoLauncher, "run");
  const Names from_generator{"predict", "--model", "run/last.h5", "--network", "generator"};
  run(kNoLauncher, from_generator + Names{"--samples", "7", "--out", "a.npy"});
  run(3, from_generator + Names{"--samples", "7", "--batch-size", "4", "--out", "b.npy"});
  run(kNoLauncher, from_generator + Names{"--samples", "7", "--seed", "1", "--out", "c.npy"});
  EXPECT_EQ(read_npy("a.npy").shape, (Shape{7, 6, 6, 1}));
  EXPECT_LE(relative_error(read_npy("b.npy").values, read_npy("a.npy").values), 1e-5);
  EXPECT_GT(relative_error(read_npy("c.npy").values, read_npy("a.npy").values), 0.1);
  run(kNoLauncher, from_generator + Names{"--samples", "3", "--out", "pictures/"});
  EXPECT_TRUE(has("pictures/000002.png"));

  for (const std::string file : {"critic.keras", "critic.onnx"}) {
    run(kNoLauncher, {"export", "--model", "run/last.h5", "--network", "critic", "--out", file});
    run(kNoLauncher, {"predict", "--model", file, "--data", "data.h5", "--out", "a.npy"});
    run(kNoLauncher, {"predict", "--model", "run/last.h5", "--network", "critic", "--data",
                      "data.h5", "--out", "b.npy"});
    EXPECT_LE(relative_error(read_npy("a.npy").values, read_npy("b.npy").values), 1e-5);
  }
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"export", "--model", "run/last.h5", "--out", "m.keras"}),
                 {"generator, critic", "--network"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"predict", "--model", "critic.keras", "--samples", "2",
                                             "--out", "d.npy"}),
                         {"reads data", "--data"}));
}

TEST_F(Phases, MistakesAreRefusedByName) {
  const std::vector<std::pair<std::string, Names>> mistakes{
      {"{train: critic, loss: critic(x)}", {"'generator'", "used by no phase"}},
      {"{train: generator, loss: 'critic(x) + critic(stop_gradient(generator(random.normal(5))))'}",
       {"cannot reach 'generator'"}},
      {"{train: critic, loss: 'square(gradient(critic(x), x))'}",
       {"'gradient'", "gradient of a gradient"}},
      {"{train: critic, loss: 'critic(x) + critic(generator(random.normal(4)))'}",
       {"'generator' takes samples of shape (5)"}},
      {"{train: critic, loss: 'binary_crossentropy(1, critic(x) - "
       "critic(generator(random.normal(5))))'}",
       {"from_logits"}},
      {"{train: critik, loss: critic(x)}", {"'critik'", "'critic'"}},
      {"{train: critic, loss: critic(x), repeats: 2}", {"'repeats'", "'repeat'"}},
      {"{train: critic, loss: 'a, b = critic(x); a'}", {"2 names get 1 value"}}};
  for (const auto& [phase, words] : mistakes) {
    EXPECT_TRUE(is_refused(with_phases("[" + phase + "]"), words)) << phase;
  }
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--loss", "mse"}), {"--loss", "phases"}));
}

}  // namespace
}  // namespace trainer::testing
