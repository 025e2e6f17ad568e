#include "graph/fusion.h"

#include <gmock/gmock.h>

#include "check/case_runner.h"
#include "device/cpu/cpu_device.h"

namespace trainer {
namespace {

using ::testing::Contains;
using ::testing::Not;

/// That the results stay the same is for the table of cases to show.
Names operations_of(const std::string& name) {
  const std::vector<Case> cases = operation_cases();
  const auto cpu = open_cpu_device({});
  const CaseRunner runner(*std::ranges::find(cases, name, &Case::name), *cpu, DataType::f32,
                          CaseRunner::Memory::planned);
  Names names;
  for (const Node& node : runner.graph().nodes()) names.emplace_back(node.operation.traits().name);
  return names;
}

TEST(Fusion, ABiasAReluAndTheirGradientsNeedNoPassOfTheirOwn) {
  const Names names = operations_of("convolution_bias_relu_twice");
  for (const char* fused : {"activate", "activation_gradient", "channel_sums"}) {
    EXPECT_THAT(names, Not(Contains(fused)));
  }
  EXPECT_THAT(operations_of("relu_max_pool"), Not(Contains("activation_gradient")));
}

TEST(Fusion, NeitherDoesAResidualSumOrItsGradient) {
  EXPECT_THAT(operations_of("convolution_5x5_residual"), Not(Contains("add")));
}

}  // namespace
}  // namespace trainer
