// Whole runs of the program on GPUs, against the same job on the CPU.

#include "gpu/gpu_under_test.h"
#include "support/adversarial_job.h"
#include "support/filters_job.h"
#include "support/mask_rcnn_job.h"
#include "support/run_test.h"
#include "support/transformer_job.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class GpuRun : public RunTest {
 public:
  void SetUp() override {
    gpus = gpus_under_test();
    if (gpus.empty()) GTEST_SKIP() << "There is no GPU.";
    variables.clear();
    write_small_job(kSamples);
    write_held_out(kSamples);
    append_to_job("epochs: 2\nvalidation: held.h5\n");
  }

  void append_to_job(const std::string& lines) const {
    write("job.yaml", read("job.yaml") + lines);
  }
  int most_ranks() const { return static_cast<int>(std::min<std::size_t>(gpus.size(), 3)); }

  std::vector<float> train(int ranks, const std::string& out, const Names& flags) const {
    run(ranks, Names{"job.yaml", "--out", out} + flags);
    return read_weights(out + "/last.h5");
  }
  double error_against_cpu(const std::string& out, const Names& flags = {}) const {
    return error_of_change_against_cpu(*this, out, flags);
  }

  /// The last batch has one sample, and the ring of input buffers goes round in each epoch.
  static constexpr std::int64_t kSamples = 49;
  const Names fp32{"--device", "cuda", "--precision", "fp32"};
  /// The fallback to MPI would hide a fault in the NCCL path.
  const Names strict = fp32 + Names{"--collectives", "nccl"};
  std::vector<GpuInfo> gpus;
};

class GpuRunOnRanks : public GpuRun, public ::testing::WithParamInterface<int> {};

TEST_P(GpuRunOnRanks, TrainsValidatesAndPredictsAsTheCpuDoes) {
  const int ranks = GetParam();
  if (std::ssize(gpus) < ranks) GTEST_SKIP() << "There are too few GPUs.";
  train(ranks, "gpu", strict);
  EXPECT_LE(error_against_cpu("gpu"), 1e-4);
  EXPECT_NEAR(read_column("gpu/history.csv", "val_loss").back(),
              read_column("cpu/history.csv", "val_loss").back(), 1e-4);

  const Names predict{"predict", "--model",      "gpu/last.h5", "--data",
                      "data.h5", "--batch-size", "8",           "--out"};
  run(ranks, predict + Names{"gpu.npy"} + fp32);
  run(kNoLauncher, predict + Names{"cpu.npy", "--device", "cpu"});
  EXPECT_LE(relative_error(read_npy("gpu.npy").values, read_npy("cpu.npy").values), 1e-4);

  const Config summary = read_json("gpu/summary.json");
  ASSERT_EQ(std::ssize(summary.at("ranks").items), ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    EXPECT_EQ(summary.at("ranks").items[rank].at("device").text, "cuda:" + std::to_string(rank));
  }
}

INSTANTIATE_TEST_SUITE_P(OneToFour, GpuRunOnRanks, ::testing::Range(1, 5),
                         ::testing::PrintToStringParamName());

TEST_F(GpuRun, AttentionIsFusedIn16BitsAndElseItsDefinition) {
  write_transformer_job(*this);
  train(most_ranks(), "plain", fp32);
  EXPECT_THAT(read("plain/train.log"), HasSubstr("needs --precision bf16 or fp16"));
  EXPECT_LE(error_against_cpu("plain"), 1e-4);
  if (gpus[0].capability < 80) return;
  train(most_ranks(), "fused", {"--device", "cuda", "--precision", "bf16", "--cuda-graph"});
  EXPECT_THAT(read("fused/train.log"), Not(HasSubstr("plain definition")));
  EXPECT_LE(error_against_cpu("fused"), 5e-2);
}

TEST_F(GpuRun, PhasesTrainAsOnTheCpuAlsoShardedAndCaptured) {
  write_adversarial_job(*this, 25);
  const std::vector<float> on_cpu = train(kNoLauncher, "cpu", {"--device", "cpu"});
  EXPECT_LE(relative_error(train(kNoLauncher, "one", fp32), on_cpu), 1e-4);
  const Names flags{"--shard-optimizer", "on", "--cuda-graph"};
  EXPECT_LE(relative_error(train(most_ranks(), "several", strict + flags), on_cpu), 1e-4);
}

TEST_F(GpuRun, ShardsAndBf16GradientsTravelByNcclAndThroughTheHost) {
  write("job.yaml", R"(
model:
  - Input: {shape: [6, 6, 2]}
  - Conv2D: {filters: 32, kernel_size: 3, activation: tanh}
  - Flatten
  - Dense: {units: 3, activation: softmax}
data: data.h5
loss: sparse_categorical_crossentropy
optimizer: {SGD: {momentum: 0.9, global_clipnorm: 1}}
batch-size: 16
)");
  const Names sharded{"--device", "cuda", "--shard-optimizer", "on", "--overwrite"};
  for (const char* channel : {"nccl", "mpi"}) {
    const Names flags = sharded + Names{"--precision", "fp32", "--collectives", channel};
    train(most_ranks(), "gpu", flags);
    EXPECT_LE(error_against_cpu("gpu"), 1e-4) << channel;
    train(most_ranks(), "gpu", flags + Names{"--gradient-precision", "bf16"});
    EXPECT_LE(error_against_cpu("gpu"), 1e-2) << channel;
  }
  train(most_ranks(), "gpu", sharded + Names{"--precision", "fp16"});
  EXPECT_LE(error_against_cpu("gpu"), 1e-2);
}

TEST_F(GpuRun, ScoresWholeImagesInTilesAsTheCpuDoes) {
  for (const unsigned seed : {1, 2}) {
    write_hdf5(seed == 1 ? "data.h5" : "held.h5", {{"x", random_tensor({3, 13, 10, 1}, seed)},
                                                   {"y", random_labels({3, 13, 10}, 2, seed)}});
  }
  write("job.yaml", R"(
model:
  - Input: {shape: [6, 6, 1]}
  - Conv2D: {filters: 2, kernel_size: 3, padding: same, activation: softmax, kernel_regularizer: l2}
data: data.h5
validation: held.h5
augment: [{RandomCrop: {height: 6, width: 6}}]
loss: sparse_categorical_crossentropy
batch-size: 4
)");
  train(kNoLauncher, "cpu", {"--device", "cpu"});
  train(most_ranks(), "gpu", {"--device", "cuda", "--precision", "fp32", "--validate-on", "all"});
  EXPECT_NEAR(read_column("gpu/history.csv", "val_loss").at(0),
              read_column("cpu/history.csv", "val_loss").at(0), 1e-4);
}

TEST_F(GpuRun, AResumedRunGivesTheBitsOfAnUnbrokenOne) {
  const Names flags{"--device", "cuda", "--optimizer", "adam", "--learning-rate", "0.01"};
  train(most_ranks(), "broken", flags + Names{"--max-steps", "3"});
  EXPECT_EQ(train(most_ranks(), "broken", flags + Names{"--resume"}),
            train(most_ranks(), "whole", flags));
}

TEST_F(GpuRun, CapturedStepsGiveTheBitsOfEagerOnesWhileTheRateDrops) {
  append_to_job("callbacks: [{ReduceLROnPlateau: {min_delta: 100, patience: 1, factor: 0.5}}]\n");
  const Names flags = strict + Names{"--epochs", "3"};
  EXPECT_EQ(train(most_ranks(), "captured", flags + Names{"--cuda-graph"}),
            train(most_ranks(), "eager", flags));
  EXPECT_THAT(read_column("captured/history.csv", "learning_rate"),
              ::testing::ElementsAre(0.2, 0.2, 0.1));
}

TEST_F(GpuRun, SumsThroughTheHostGiveTheSameResult) {
  if (gpus.size() < 2) GTEST_SKIP() << "There are too few GPUs.";
  train(2, "staged", strict + Names{"--collectives", "mpi"});
  EXPECT_LE(error_against_cpu("staged"), 1e-4);
  EXPECT_THAT(read("staged/train.log"), HasSubstr("through host memory"));
}

TEST_F(GpuRun, SeveralBucketsGiveTheSameResult) {
  if (gpus.size() < 2) GTEST_SKIP() << "There are too few GPUs.";
  write("wide.yaml", R"(
- Input: {shape: [6, 6, 2]}
- Flatten
- Dense: {units: 512, activation: tanh}
- Dense: {units: 512, activation: tanh}
- Dense: {units: 3, activation: softmax}
)");
  const Names flags{"--model", "wide.yaml", "--max-steps", "2"};
  train(2, "gpu", strict + flags);
  EXPECT_LE(error_against_cpu("gpu", flags), 1e-4);
}

TEST_F(GpuRun, SharedSlicedAndPaddedFiltersGetTheirGradientsInEveryKindOfStep) {
  write_filters_job(*this);
  const Names split{"--micro-batch", "1"};
  train(std::min(most_ranks(), 2), "split", strict + split);
  EXPECT_LE(error_against_cpu("split"), 1e-4);
  if (gpus[0].capability < 80) return;
  const Names bf16{"--device", "cuda", "--precision", "bf16"};
  const std::vector<float> plain = train(kNoLauncher, "bf16", bf16);
  EXPECT_LE(error_against_cpu("bf16"), 5e-2);
  EXPECT_EQ(train(kNoLauncher, "tight", bf16 + Names{"--recompute", "on", "--offload", "on"}),
            plain);
  train(kNoLauncher, "small", bf16 + split + Names{"--small-workspaces", "on"});
  EXPECT_LE(error_against_cpu("small"), 5e-2);
}

TEST_F(GpuRun, Bf16StaysCloseToFp32) {
  if (gpus[0].capability < 80) GTEST_SKIP() << "This card has no bf16.";
  train(most_ranks(), "gpu", {"--precision", "bf16"});
  const double error = error_against_cpu("gpu");
  EXPECT_GT(error, 1e-5);
  EXPECT_LE(error, 3e-2);
}

TEST_F(GpuRun, Fp16StaysCloseToFp32) {
  if (gpus[0].capability < 70) GTEST_SKIP() << "This card has no fp16.";
  // Before the batch of one sample, whose scaled gradients may overflow and be skipped.
  const Names flags{"--max-steps", "6"};
  train(most_ranks(), "gpu", flags + Names{"--precision", "fp16"});
  const double error = error_against_cpu("gpu", flags);
  EXPECT_GT(error, 1e-6);
  EXPECT_LE(error, 5e-3);
}

TEST_F(GpuRun, MaskRcnnTakesTheStepThatTheCpuTakes) {
  write("job.yaml", mask_rcnn_job() + "batch-size: 3\nmax-steps: 1\n");
  const int ranks = most_ranks();
  train(ranks, "gpu", strict + Names{"--cuda-graph"});
  EXPECT_LE(error_against_cpu("gpu"), 1e-4);
  if (gpus[0].capability < 80) return;
  // Other rounding gives other proposals, but the anchors and their draws stay.
  train(ranks, "bf16", {"--precision", "bf16"});
  EXPECT_NEAR(read_column("bf16/history.csv", "rpn_box_loss")[0],
              read_column("cpu/history.csv", "rpn_box_loss")[0], 1e-2);
}

TEST_F(GpuRun, NanStopsAllRanksAndReachesNoCheckpoint) {
  Tensor x = random_tensor({kSamples, 6, 6, 2}, 1);
  x.values[std::size_t{23} * 72] = 3e38F;
  write_hdf5("data.h5", {{"x", x}, {"y", random_labels({kSamples}, 3, 2)}});
  const Names flags{"job.yaml", "--no-shuffle", "--checkpoint-every", "2", "--out", "gpu"};
  EXPECT_TRUE(fails_with(start(most_ranks(), flags + strict), 1, {"step 3"}));
  EXPECT_LE(error_against_cpu("gpu", {"--no-shuffle", "--max-steps", "2"}), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
