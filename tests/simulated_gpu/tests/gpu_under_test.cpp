#include "gpu/gpu_under_test.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace trainer::testing {
namespace {

/// A list of the real cards that the tests may use says nothing about the simulated ones.
class AllCardsVisible : public ::testing::Environment {
  void SetUp() override { unsetenv("CUDA_VISIBLE_DEVICES"); }
};

[[maybe_unused]] const auto* const kRegistered =
    ::testing::AddGlobalTestEnvironment(new AllCardsVisible);

}  // namespace

std::unique_ptr<GpuPlatform> load_gpus_under_test() {
  return std::unique_ptr<GpuPlatform>(trainer_create_gpu_platform());
}

}  // namespace trainer::testing
