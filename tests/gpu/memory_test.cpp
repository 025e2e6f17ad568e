// The ways of fitting a step, on GPUs: they add streams, copies and programs to keep in order.

#include "gpu/gpu_under_test.h"
#include "support/memory_jobs.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class GpuMemory : public RunTest {
 public:
  void SetUp() override {
    ranks = static_cast<int>(std::min<std::size_t>(gpus_under_test().size(), 2));
    if (ranks == 0) GTEST_SKIP() << "There is no GPU.";
    variables.clear();
  }

  std::vector<float> train(const std::string& out, const Names& flags) const {
    run(ranks, Names{"job.yaml", "--out", out, "--device", "cuda", "--precision", "fp32",
                     "--collectives", "nccl"} +
                   flags);
    return read_weights(out + "/last.h5");
  }

  int ranks = 0;
};

TEST_F(GpuMemory, RecomputedAndOffloadedStepsKeepTheirBitsAlsoWhenCaptured) {
  write_deep_job(*this, 2);
  const Names epochs{"--batch-size", "8"};
  const std::vector<float> plain = train("plain", epochs);
  EXPECT_EQ(train("offloaded", epochs + Names{"--offload", "on"}), plain);
  EXPECT_THAT(read("offloaded/train.log"), HasSubstr("offloading"));
  EXPECT_EQ(train("both", epochs + Names{"--offload", "on", "--recompute", "on", "--cuda-graph"}),
            plain);
}

TEST_F(GpuMemory, RanksWithDifferentNumbersOfMicroBatchesStayInStep) {
  write_mask_job(*this);
  const Names steps{"--batch-size", "7", "--max-steps", "5"};
  const Names split{"--micro-batch", "3", "--small-workspaces", "on", "--cuda-graph"};
  train("gpu", steps + split);
  EXPECT_LE(error_of_change_against_cpu(*this, "gpu", steps), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
