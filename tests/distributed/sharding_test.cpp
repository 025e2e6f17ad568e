// Sharding the optimizer's state changes a rank's memory, not the result.

#include "support/run_test.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class Sharding : public RunTest {
 protected:
  /// It has several buckets, and blocks that three ranks cannot share equally.
  void SetUp() override {
    write_hdf5("data.h5", {{"x", random_tensor({25, 20}, 1)}, {"y", random_labels({25}, 3, 2)}});
    write("job.yaml", R"(
model:
  - Input: {shape: [20]}
  - Dense: {units: 500, activation: tanh, kernel_constraint: {MaxNorm: {max_value: 0.25}}}
  - Dense: {units: 601, activation: tanh}
  - Dense: {units: 500, activation: tanh}
  - Dense: {units: 3, activation: softmax}
data: data.h5
loss: sparse_categorical_crossentropy
optimizer: {Adam: {epsilon: 1e-3}}
batch-size: 8
)");
  }

  std::vector<float> train(int ranks, const std::string& out, const Names& flags) const {
    run(ranks, Names{"job.yaml", "--out", out} + flags);
    return read_weights(out + "/last.h5");
  }
  double planned_bytes(const std::string& out) const {
    return read_json(out + "/summary.json").at("ranks").items[1].at("planned_bytes").number();
  }
};

const Names kSharded{"--shard-optimizer", "on", "--overwrite"};

TEST_F(Sharding, ClippingAveragingAndUnequalRanksKeepTheirResults) {
  for (const char* optimizer :
       {"{Adam: {epsilon: 1e-3, amsgrad: true, global_clipnorm: 0.1, use_ema: true, ema_momentum: "
        "0.5, ema_overwrite_frequency: 3}}",
        "{SGD: {momentum: 0.9, learning_rate: 0.1, weight_decay: 0.1, clipnorm: 0.05}}"}) {
    const Names flags{
        "--optimizer",   optimizer, "--validation-split", "0.2", "--learning-rate-factors",
        "{dense_1: 0.5}"};
    train(kNoLauncher, "whole", flags + Names{"--overwrite"});
    train(3, "parts", flags + kSharded + Names{"--shares", "3,0,1"});
    for (const char* arrays : {"weights/", "optimizer/"}) {
      EXPECT_LE(relative_error(read_weights("parts/last.h5", arrays),
                               read_weights("whole/last.h5", arrays)),
                1e-5)
          << optimizer;
    }
    EXPECT_NEAR(read_column("parts/history.csv", "val_loss").at(0),
                read_column("whole/history.csv", "val_loss").at(0), 1e-5);
  }
}

TEST_F(Sharding, ACheckpointResumesOnAnyRankCountShardedOrNot) {
  const std::vector<float> unbroken = train(3, "unbroken", kSharded);
  train(3, "same", kSharded + Names{"--max-steps", "2"});
  EXPECT_EQ(train(3, "same", {"--resume"}), unbroken);

  train(3, "other", kSharded + Names{"--max-steps", "1"});
  train(kNoLauncher, "other", {"--resume", "--max-steps", "2"});
  EXPECT_LE(relative_error(train(2, "other", {"--resume", "--shard-optimizer", "on"}), unbroken),
            1e-5);
}

TEST_F(Sharding, ThePlannerChoosesItWhereItMakesTheJobFit) {
  const std::vector<float> roomy = train(4, "roomy", {});
  EXPECT_THAT(read("roomy/train.log"), Not(HasSubstr("sharded")));
  const Names tight{"--memory-limit",
                    std::to_string(static_cast<int>(0.7 * planned_bytes("roomy") / 1024)) + "KiB"};
  EXPECT_LE(relative_error(train(4, "tight", tight), roomy), 1e-5);
  EXPECT_THAT(read("tight/train.log"), HasSubstr("sharded over 4 ranks"));
  EXPECT_THAT(run(kNoLauncher, Names{"plan", "job.yaml", "--ranks", "4"} + tight).out,
              HasSubstr("sharded over 4 ranks"));
  EXPECT_TRUE(is_refused(start(4, Names{"job.yaml", "--shard-optimizer", "off"} + tight),
                         {"does not fit", "--shard-optimizer"}));
}

TEST_F(Sharding, AGradientThatOverflowsInOneShardStopsAllRanks) {
  Tensor x = random_tensor({25, 20}, 1);
  write("job.yaml", R"(
model: [{Input: {shape: [20]}}, {Dense: {units: 640, use_bias: false, kernel_initializer: zeros}}]
data: data.h5
loss: mae
batch-size: 25
)");
  x.values[19] = 1e30F;  // Only the last rank updates the weights of that input.
  write_hdf5("data.h5", {{"x", x}, {"y", random_tensor({25, 640}, 2)}});
  EXPECT_TRUE(fails_with(start(2, Names{"job.yaml", "--out", "run"} + kSharded), 1,
                         {"step 1", "NaN or infinity"}));
}

TEST_F(Sharding, GradientsInBf16GiveNearlyTheSameChange) {
  const Names narrow{"--gradient-precision", "bf16"};
  train(3, "wide", {});
  const std::vector<float> replicated = train(3, "narrow", narrow);
  train(3, "both", narrow + kSharded);
  for (const char* out : {"narrow", "both"}) {
    const double error = error_of_change(*this, out, "wide", {});
    EXPECT_GT(error, 1e-5);
    EXPECT_LE(error, 1e-2);
  }
  EXPECT_EQ(train(3, "again", narrow), replicated);
}

}  // namespace
}  // namespace trainer::testing
