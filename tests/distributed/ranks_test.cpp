// The rank count changes the speed, not the result.

#include <cmath>

#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;

class Ranks : public RunTest {
 protected:
  std::vector<float> train(int ranks, const Names& flags = {}) const {
    const std::string out = "on" + std::to_string(ranks);
    run(ranks, Names{"job.yaml", "--out", out, "--overwrite"} + flags);
    return read_weights(out + "/last.h5");
  }

  std::vector<std::int64_t> samples_by_rank(const std::string& out) const {
    const Config summary = read_json(out + "/summary.json");
    std::vector<std::int64_t> samples;
    for (const Config& rank : summary.at("ranks").items) {
      samples.push_back(rank.at("samples").integer(0));
    }
    return samples;
  }
};

TEST_F(Ranks, OneToFourPredictAlikeWithBatchNormDropoutAndAShortLastBatch) {
  write_small_job(33);
  std::vector<float> alone;
  for (const int ranks : {kNoLauncher, 1, 2, 3, 4}) {
    train(ranks, {"--epochs", "4"});
    run(ranks, {"predict", "--model", "on" + std::to_string(ranks) + "/last.h5", "--data",
                "data.h5", "--out", "p.npy"});
    if (alone.empty()) alone = read_npy("p.npy").values;
    EXPECT_LE(relative_error(read_npy("p.npy").values, alone), 1e-4) << ranks << " ranks";
  }
  // The comparison would be empty if training, or the seed, did nothing.
  EXPECT_GT(relative_error(train(1, {"--epochs", "3"}), read_weights("on0/last.h5")), 1e-2);
  EXPECT_GT(relative_error(train(1, {"--epochs", "4", "--seed", "1"}), read_weights("on0/last.h5")),
            1e-2);
}

TEST_F(Ranks, TinyDataSetsUseEachSampleOnceAndGiveTheOneRankWeights) {
  const std::vector<std::pair<int, std::vector<std::int64_t>>> sets{
      {1, {1, 0, 0, 0}}, {3, {1, 1, 1, 0}}, {9, {3, 2, 2, 2}}, {17, {5, 4, 4, 4}}};
  for (const auto& [samples, shares] : sets) {
    write_small_job(samples);
    EXPECT_LE(relative_error(train(4), train(kNoLauncher)), 1e-4) << samples << " samples";
    EXPECT_EQ(samples_by_rank("on4"), shares);
  }
}

TEST_F(Ranks, EachSampleMovesTheWeightsExactlyOnceAnEpoch) {
  // One-hot inputs give each sample a weight of its own, and each visit halves its error.
  constexpr int kSamples = 20;
  Tensor x{{kSamples, kSamples}, std::vector<float>(std::size_t{kSamples} * kSamples)};
  for (std::size_t i = 0; i < kSamples; ++i) x.values[i * kSamples + i] = 1;
  write_hdf5("data.h5", {{"x", x}, {"y", {{kSamples}, std::vector<float>(kSamples, 1)}}});
  write("job.yaml", R"(
model: [{Input: {shape: [20]}}, {Dense: {units: 1, use_bias: false, kernel_initializer: zeros}}]
data: data.h5
loss: mse
optimizer: {SGD: {learning_rate: 1}}
batch-size: 4
)");
  EXPECT_EQ(train(3, {"--epochs", "2"}), std::vector<float>(kSamples, 0.75F));
  // A new order: the first batch of the second epoch is not that of the first.
  const std::vector<float> after_one_step = train(3, {"--max-steps", "1"});
  std::vector<float> after_six = train(3, {"--max-steps", "6"});
  for (float& weight : after_six) weight = 2 * (weight - 0.5F);
  EXPECT_NE(after_six, after_one_step);
}

TEST_F(Ranks, OneSgdStepIsEqualWithL2ClassWeightsAndIgnoredPixels) {
  Tensor y = random_labels({7, 4, 4}, 4, 2);
  std::fill_n(y.values.begin(), 32, 3);  // All of rank 0's pixels are ignored.
  write_hdf5("data.h5", {{"x", random_tensor({7, 4, 4, 2}, 1)}, {"y", y}});
  write("job.yaml", R"(
model:
  - Input: {shape: [4, 4, 2]}
  - Conv2D: {filters: 3, kernel_size: 3, padding: same, activation: softmax, kernel_regularizer: {L2: {l2: 0.1}}}
data: data.h5
loss: {SparseCategoricalCrossentropy: {ignore_class: 3}}
class-weight: {0: 0.5, 2: 3}
optimizer: {SGD: {learning_rate: 1}}
no-shuffle: true
)");
  const std::vector<float> alone = train(1);
  for (const int ranks : {2, 4}) EXPECT_LE(relative_error(train(ranks), alone), 1e-5);
  EXPECT_NEAR(read_column("on4/history.csv", "loss")[0], read_column("on1/history.csv", "loss")[0],
              1e-5);
}

TEST_F(Ranks, SeveralBucketsGiveTheOneRankWeights) {
  write_small_job(16);
  write("wide.yaml", R"(
- Input: {shape: [6, 6, 2]}
- Flatten
- Dense: {units: 800, activation: tanh}
- Dense: {units: 800, activation: tanh}
- Dense: {units: 800, activation: tanh}
- Dense: {units: 3, activation: softmax}
)");
  EXPECT_LE(relative_error(train(3, {"--model", "wide.yaml"}), train(1, {"--model", "wide.yaml"})),
            1e-5);
}

TEST_F(Ranks, ValidationCountsEachSampleOnce) {
  write_small_job(16);
  const Tensor y = random_labels({13}, 3, 4);
  write_hdf5("held.h5", {{"x", random_tensor({13, 6, 6, 2}, 3)}, {"y", y}});
  write("plain.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 3, activation: softmax}}]");
  train(3, {"--model", "plain.yaml", "--validation", "held.h5"});

  run(1, {"predict", "--model", "on3/best.h5", "--data", "held.h5", "--out", "p.npy"});
  const Tensor predictions = read_npy("p.npy");
  double loss = 0;
  double accuracy = 0;
  for (std::size_t i = 0; i < 13; ++i) {
    const std::span<const float> row = std::span(predictions.values).subspan(3 * i, 3);
    const float of_label = row[static_cast<std::size_t>(y.values[i])];
    loss -= std::log(of_label) / 13;
    accuracy += of_label == std::ranges::max(row) ? 1.0 / 13 : 0;
  }
  EXPECT_NEAR(read_column("on3/history.csv", "val_loss")[0], loss, 1e-5);
  EXPECT_NEAR(read_column("on3/history.csv", "val_accuracy")[0], accuracy, 1e-8);

  const Config evaluated = parse_json(run(4, {"evaluate", "--model", "on3/best.h5", "--data",
                                              "held.h5", "--batch-size", "6", "--json"})
                                          .out);
  EXPECT_EQ(evaluated.at("samples").integer(0), 13);
  EXPECT_NEAR(evaluated.at("loss").number(), loss, 1e-5);
  EXPECT_NEAR(evaluated.at("accuracy").number(), accuracy, 1e-8);
}

TEST_F(Ranks, AFrozenBatchNormNeverChangesAndUsesItsStoredStatistics) {
  write_small_job(16);
  write("frozen.yaml", R"(
- Input: {shape: [6, 6, 2]}
- BatchNormalization: {trainable: false, name: norm, epsilon: 0, moving_variance_initializer: {Constant: {value: 4}}}
- Flatten
- Dense: {units: 3, activation: softmax, name: last}
)");
  write("halved.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 3, activation: softmax, name: "
        "last}}]");
  train(2, {"--model", "frozen.yaml"});
  EXPECT_THAT(read_weights("on2/last.h5", "weights/norm/"), ElementsAre(0, 0, 1, 1, 0, 0, 4, 4));
  EXPECT_LE(relative_error(read_weights("on2/last.h5", "weights/last/"),
                           train(1, {"--model", "halved.yaml", "--rescale", "1/2"})),
            1e-5);
}

TEST_F(Ranks, AllObeyTheRateDropAndTheEarlyStop) {
  write_small_job(16);
  write("job.yaml", read("job.yaml") + R"(
callbacks:
  - ReduceLROnPlateau: {min_delta: 9, patience: 1, factor: 0.5}
  - EarlyStopping: {min_delta: 9, patience: 3}
)");
  write_held_out(13);
  const Names flags{"--epochs", "9", "--validation", "held.h5"};
  EXPECT_LE(relative_error(train(3, flags), train(1, flags)), 1e-4);
  EXPECT_THAT(read_column("on3/history.csv", "learning_rate"), ElementsAre(0.2, 0.2, 0.1, 0.05));
  EXPECT_EQ(read_json("on3/summary.json").at("status").text, "stopped_early");
  EXPECT_LE(relative_error(read_weights("on3/best.h5"), read_weights("on1/best.h5")), 1e-4);
}

TEST_F(Ranks, NanOrInfinityOnOneRankStopsAllAndChangesNothing) {
  write_small_job(40);
  const std::vector<float> after_two_steps = train(4, {"--no-shuffle", "--max-steps", "2"});
  for (const float poison : {3e38F, 1e30F}) {
    Tensor x = random_tensor({40, 6, 6, 2}, 1);
    x.values[std::size_t{23} * 72] = poison;
    write_hdf5("data.h5", {{"x", x}, {"y", random_labels({40}, 3, 2)}});
    EXPECT_TRUE(fails_with(start(4, {"job.yaml", "--no-shuffle", "--checkpoint-every", "1", "--out",
                                     "run", "--overwrite"}),
                           1, {"step 3", "NaN"}));
    EXPECT_EQ(read_weights("run/last.h5"), after_two_steps);
    EXPECT_EQ(read_json("run/summary.json").at("status").text, "failed");
  }
}

TEST_F(Ranks, ASampleThatOneRankCannotReadEndsAllWithOneMessage) {
  // Chunks have checksums, and none of the samples that are looked at beforehand is in this one.
  constexpr std::int64_t kSamples = 64;
  constexpr std::int64_t kWidth = 1 << 17;
  Tensor x{{kSamples, kWidth}, std::vector<float>(kSamples * kWidth)};
  x.values[29 * kWidth] = 1234.5F;
  write_hdf5("data.h5", {{"x", x}, {"y", random_tensor({kSamples}, 2)}});
  std::string bytes = read("data.h5");
  bytes.at(bytes.find(std::string("\x00\x50\x9a\x44", 4))) = 1;
  write("data.h5", bytes);
  write("job.yaml",
        "model: [{Input: {shape: [131072]}}, {Dense: {units: 1}}]\ndata: data.h5\nloss: "
        "mse\nbatch-size: 4");
  EXPECT_TRUE(
      is_refused(start(2, {"job.yaml", "--no-shuffle", "--checkpoint-every", "5", "--out", "run"}),
                 {"data.h5", "'x'", "damaged"}));
  EXPECT_EQ(read_json("run/summary.json").at("steps").integer(0), 7);
  EXPECT_TRUE(has("run/last.h5"));
}

TEST_F(Ranks, TimedCheckpointsKeepTheRanksInStep) {
  write_small_job(64);
  const std::vector<float> plain = train(3);
  EXPECT_EQ(train(3, {"--checkpoint-every", "0.000001s"}), plain);
}

}  // namespace
}  // namespace trainer::testing
