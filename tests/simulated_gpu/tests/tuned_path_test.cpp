#include "device/self_check/self_check.h"
#include "gpu/gpu_under_test.h"
#include "graph/fusion.h"
#include "graph/operations/elementwise.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/tests/simulated_run.h"
#include "support/mask_rcnn_job.h"
#include "support/transformer_job.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class TunedPath : public SimulatedRun {
 public:
  std::int64_t figure(const char* key) const {
    return read_json("gpu/summary.json").at("ranks").items.at(0).at(key).integer(0);
  }
};

TEST_F(TunedPath, FourRanksTrainFashionMnistAsTheCpuDoes) {
  const std::string data =
      environment("TRAINER_FASHION_MNIST").value_or("/usr/share/datasets/fashion-mnist");
  if (!std::filesystem::exists(data)) {
    GTEST_SKIP() << "The package dataset-fashion-mnist is not installed.";
  }
  // With SGD, the weights move as the gradients say. Adam would magnify the rounding of tiny ones.
  const Names job{"--model",      source_file("examples/fashion-mnist/fashion.json"),
                  "--data",       data,
                  "--loss",       "sparse_categorical_crossentropy",
                  "--optimizer",  "sgd",
                  "--cache-dir",  "cache",
                  "--batch-size", "8",
                  "--max-steps",  "3",
                  "--precision",  "fp32",
                  "--out"};
  EXPECT_THAT(run(4, job + Names{"gpu", "--collectives", "nccl", "--trace"}).err,
              Not(HasSubstr("unfused")));
  EXPECT_THAT(read("gpu/trace.json"), HasSubstr("fused_group"));
  run(kNoLauncher, job + Names{"cpu", "--device", "cpu"});
  run(kNoLauncher, job + Names{"start", "--device", "cpu", "--learning-rate", "0"});
  const auto change = [&](const std::string& out) {
    return difference(read_weights(out + "/last.h5"), read_weights("start/last.h5"));
  };
  EXPECT_LE(relative_error(change("gpu"), change("cpu")), 1e-4);
}

TEST_F(TunedPath, CompilesAndChecksOnceAndThenRepeatsItsBits) {
  variables.push_back("TRAINER_KERNEL_CACHE=" + path("kernels").string());
  const auto kernels_in_run = [&](const Names& flags) {
    run(kNoLauncher, job(fp32 + flags));
    return std::ssize(take_trace("kernel"));
  };
  const std::int64_t with_check = kernels_in_run({"--max-steps", "2"});
  const std::vector<float> weights = read_weights("gpu/last.h5");
  const std::int64_t two_steps = kernels_in_run({"--max-steps", "2"});
  EXPECT_LT(two_steps, with_check);
  EXPECT_EQ(read_weights("gpu/last.h5"), weights);
  EXPECT_EQ(kernels_in_run({"--max-steps", "3"}) - two_steps, figure("launches_per_step"));

  run(kNoLauncher, job(fp32));
  EXPECT_THAT(take_trace("compilation"), ::testing::IsEmpty());
}

TEST_F(TunedPath, RunsWithoutACache) {
  variables.insert(variables.end(), {"TRAINER_KERNEL_CACHE=" + path("job.yaml/kernels").string(),
                                     "SIMULATED_ARITHMETIC=off"});
  EXPECT_THAT(run(kNoLauncher, job()).err, HasSubstr("Note: kernels cannot be kept in"));
}

TEST_F(TunedPath, AllRanksRunUnfusedWhereOneCannotCompileOrGetsWrongValues) {
  const Outcome wrong = start_each({{}, {"SIMULATED_FAULTS=wrong-kernels"}}, job(fp32));
  ASSERT_EQ(wrong.code, 0) << wrong.err;
  EXPECT_THAT(wrong.err,
              HasSubstr("disagrees with the unfused one. So element-wise operations run unfused"));
  EXPECT_LE(error_against_cpu(), 1e-4);
  const std::vector<float> weights = read_weights("gpu/last.h5");

  variables.emplace_back("SIMULATED_FAULTS=nvrtc-fails");
  run(2, job(fp32 + Names{"--max-steps", "3"}));
  EXPECT_THAT(run(2, fp32 + Names{"job.yaml", "--out", "gpu", "--resume"}).err,
              HasSubstr("cannot compile a kernel"));
  EXPECT_EQ(read_weights("gpu/last.h5"), weights);
}

TEST_F(TunedPath, LibrariesGetNoEpiloguesWhereThoseAreWrong) {
  write("model.yaml", R"(
- Input: {shape: [6, 6, 2]}
- Conv2D: {filters: 8, kernel_size: 3, activation: relu}
- Flatten
- Dense: {units: 8, activation: relu}
- Dense: {units: 3, activation: softmax}
)");
  const Names model{"--model", "model.yaml"};
  variables.emplace_back("SIMULATED_FAULTS=wrong-epilogues");
  const std::string log = run(2, job(fp32 + model)).err;
  EXPECT_THAT(log, HasSubstr("So convolutions and products run unfused"));
  EXPECT_THAT(log, Not(HasSubstr("element-wise operations run unfused")));
  EXPECT_LE(error_against_cpu(model), 1e-4);
}

TEST_F(TunedPath, WrongAttentionIsCaughtAndReplacedByItsDefinition) {
  write_transformer_job(*this);
  variables.emplace_back("SIMULATED_FAULTS=wrong-attention");
  EXPECT_THAT(run(2, job({"--precision", "bf16"})).err,
              HasSubstr("So attention runs as its plain definition"));
  EXPECT_LE(error_against_cpu(), 5e-2);
}

TEST_F(TunedPath, ACachedFailureStillCountsAndPredictionIsCheckedToo) {
  run(kNoLauncher, {"job.yaml", "--out", "cpu", "--device", "cpu"});
  const Names predict{"predict", "--model", "cpu/last.h5", "--data", "data.h5", "--out"};
  run(kNoLauncher, predict + Names{"cpu.npy", "--device", "cpu"});
  variables.emplace_back("SIMULATED_FAULTS=wrong-kernels");
  for (const char* out : {"first.npy", "second.npy"}) {
    EXPECT_THAT(run(kNoLauncher, predict + Names{out} + fp32).err, HasSubstr("run unfused"));
    EXPECT_LE(relative_error(read_npy(out).values, read_npy("cpu.npy").values), 1e-4);
  }
}

TEST(SelfCheckInLittleMemory, ShrinksWhatItChecksAndStillFindsTheFault) {
  constexpr std::size_t kRoom = 100000;
  Graph graph;
  const TensorId x = graph.source({{4096, 64}}, Location{Region::input});
  store(graph, elementwise(graph, ScalarOp::tanh, {affine(graph, x, 2, 1)}), {Region::results});
  graph = fuse(std::move(graph), {});
  for (const int is_wrong : {1, 0}) {
    simulated_gpu::settings().faults.wrong_kernels = is_wrong;
    // What a tuned device finds is not cached.
    const std::unique_ptr<Device> gpu = load_gpus_under_test()->open(0, {.tune = true});
    const std::size_t limit = gpu->info().scratch_bytes + kRoom;
    Waiter waiter;
    run_self_check({&graph}, *gpu, limit, waiter);
    EXPECT_EQ(gpu->trusted.groups, is_wrong == 0);
    EXPECT_EQ(std::ssize(gpu->notices()), is_wrong);
    EXPECT_THAT(gpu->peak_bytes(),
                ::testing::AllOf(::testing::Le(limit), ::testing::Gt(limit - kRoom)));
  }
}

}  // namespace
}  // namespace trainer::testing
