#include <gtest/gtest.h>

#include "check/comparisons.h"
#include "check/library_cases.h"
#include "device/cpu/cpu_device.h"
#include "gpu/gpu_under_test.h"

namespace trainer::testing {
namespace {

class GpuOperations : public ::testing::Test {
 public:
  void SetUp() override {
    if (gpus_under_test().empty()) GTEST_SKIP() << "There is no GPU.";
    platform = load_gpus_under_test();
  }

  void expect_all_equal_the_cpu(const DeviceOptions& options) const {
    std::unique_ptr<Device> gpu;
    try {
      gpu = platform->open(0, options);
    } catch (const InputError& error) {
      if (options.precision == Precision::fp32) throw;
      GTEST_SKIP() << error.what();
    }
    const std::unique_ptr<Device> cpu = open_cpu_device({});
    request_kernels(operation_cases(), *gpu, options.precision);
    for (const Case& problem : operation_cases()) {
      EXPECT_LE(parity_error(problem, *gpu, options.precision, *cpu),
                parity_tolerance(options.precision))
          << problem.name;
    }
  }

  std::unique_ptr<GpuPlatform> platform;
};

TEST_F(GpuOperations, EqualTheCpuInFp32) { expect_all_equal_the_cpu({Precision::fp32}); }
TEST_F(GpuOperations, EqualTheCpuInTf32) { expect_all_equal_the_cpu({Precision::tf32}); }
TEST_F(GpuOperations, EqualTheCpuInBf16) { expect_all_equal_the_cpu({Precision::bf16}); }
TEST_F(GpuOperations, EqualTheCpuInFp16) { expect_all_equal_the_cpu({Precision::fp16}); }
TEST_F(GpuOperations, EqualTheCpuChannelsFirst) {
  expect_all_equal_the_cpu({.channels_first = true});
}
TEST_F(GpuOperations, EqualTheCpuWhenTuned) { expect_all_equal_the_cpu({.tune = true}); }

TEST_F(GpuOperations, LibrariesEqualPlainLoopsOnDrawnShapes) {
  const std::unique_ptr<Device> cpu = open_cpu_device({});
  unsigned seed = 100;
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
    if (precision != Precision::fp32 && platform->list()[0].capability < 80) continue;
    const std::unique_ptr<Device> gpu = platform->open(0, {precision});
    for (const unsigned end = seed + 18; seed < end; ++seed) {
      const LibraryCase problem = library_case(seed);
      EXPECT_LE(plain_error(problem, *gpu, precision, *cpu), plain_tolerance(precision))
          << problem.name << " in " << name_of(precision);
    }
  }
}

TEST_F(GpuOperations, ReplayGivesTheBitsOfEagerSteps) {
  const std::unique_ptr<Device> gpu = platform->open(0, {});
  request_kernels(operation_cases(), *gpu, Precision::fp32);
  for (const Case& problem : operation_cases()) {
    EXPECT_EQ(replay_error(problem, *gpu), 0) << problem.name;
  }
}

}  // namespace
}  // namespace trainer::testing
