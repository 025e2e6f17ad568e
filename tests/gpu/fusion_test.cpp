#include <gmock/gmock.h>

#include <deque>

#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/self_check/self_check.h"
#include "gpu/gpu_under_test.h"
#include "support/random_graphs.h"

namespace trainer::testing {
namespace {

class GpuFusion : public ::testing::Test {
 public:
  void SetUp() override {
    if (gpus_under_test().empty()) GTEST_SKIP() << "There is no GPU.";
    platform = load_gpus_under_test();
    for (unsigned seed = 0; seed < kGraphs; ++seed) graphs.push_back(random_case(seed));
  }

  /// So that their kernels are compiled together.
  std::deque<CaseRunner> plan_all(Device& gpu, DataType type) const {
    std::deque<CaseRunner> runners;
    for (const Case& problem : graphs) {
      runners.emplace_back(problem, gpu, type, CaseRunner::Memory::planned);
    }
    return runners;
  }

  void expect_no_alarm(Precision precision, int least_capability) {
    if (gpus_under_test()[0].capability < least_capability) {
      GTEST_SKIP() << "This card lacks the precision.";
    }
    const std::unique_ptr<Device> gpu = platform->open(0, {precision});
    graphs.resize(kGraphs / 4);
    std::ranges::copy(operation_cases(), std::back_inserter(graphs));
    const std::deque<CaseRunner> runners = plan_all(*gpu, activation_type(precision));
    std::vector<const Graph*> fused;
    fused.reserve(runners.size());
    for (const CaseRunner& runner : runners) fused.push_back(&runner.graph());
    Waiter waiter;
    run_self_check(fused, *gpu, SIZE_MAX, waiter);
    EXPECT_EQ(gpu->trusted, Device::Trusted{}) << join(gpu->notices(), "\n");
  }

  static constexpr unsigned kGraphs = 24;
  std::unique_ptr<GpuPlatform> platform;
  std::vector<Case> graphs;
};

TEST_F(GpuFusion, ChangesNoResultOfRandomGraphs) {
  const std::unique_ptr<Device> gpu = platform->open(0, {});
  plan_all(*gpu, DataType::f32);
  for (const Case& problem : graphs) EXPECT_LE(fusion_error(problem, *gpu), 1e-5) << problem.name;
}

TEST_F(GpuFusion, TheSelfCheckGivesNoFalseAlarmInBf16) { expect_no_alarm(Precision::bf16, 80); }
TEST_F(GpuFusion, TheSelfCheckGivesNoFalseAlarmInFp16) { expect_no_alarm(Precision::fp16, 70); }

}  // namespace
}  // namespace trainer::testing
