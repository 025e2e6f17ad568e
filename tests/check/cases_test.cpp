#include <gmock/gmock.h>

#include <set>

#include "check/case_runner.h"
#include "check/comparisons.h"
#include "cli/job_reader.h"
#include "device/cpu/cpu_device.h"
#include "formats/yaml.h"
#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"
#include "train/steps.h"

namespace trainer {
namespace {

TEST(Cases, GradientsAgreeWithFiniteDifferences) {
  const auto cpu = open_cpu_device({});
  for (const Case& problem : operation_cases()) {
    if (!problem.has_gradients()) continue;
    EXPECT_LE(gradient_error(problem, *cpu), kGradientTolerance) << problem.name;
  }
}

TEST(Cases, ThreadsAndReusedMemoryChangeNothing) {
  const auto one = open_cpu_device({.threads = 1});
  const auto three = open_cpu_device({.threads = 3});
  for (const Case& problem : operation_cases()) {
    EXPECT_LE(parity_error(problem, *three, Precision::fp32, *one), 1e-5) << problem.name;
  }
}

TEST(Cases, Bf16OnTheCpuStaysCloseToFp32) {
  std::unique_ptr<Device> cpu;
  try {
    cpu = open_cpu_device({Precision::bf16});
  } catch (const InputError& error) {
    GTEST_SKIP() << error.what();
  }
  for (const Case& problem : operation_cases()) {
    EXPECT_LE(parity_error(problem, *cpu, Precision::bf16, *cpu), parity_tolerance(Precision::bf16))
        << problem.name;
  }
}

/// Doubles its input. It writes `overrun` elements too many, and claims a slope of its own.
struct Faulty {
  static constexpr Traits kTraits{.name = "faulty"};
  float slope;
  int overrun;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map({1, io.out().count() + overrun}, kernels::Fill{io.out(), 0});
    device.map(io.out().flat(), kernels::Affine{io.in(0), io.out(), 2});
  }
  void differentiate(Backward& backward) const {
    backward.give(0, affine(backward.graph(), backward.gradient(), slope));
  }
};

TEST(Cases, AWrongGradientOrAnOverrunIsCaught) {
  const auto cpu = open_cpu_device({});
  const auto case_of = [](Faulty operation) {
    return Case{"faulty",
                {{CaseInput::Role::activation,
                  {{9}},
                  [](int variant) { return spread_values(9, variant); }}},
                [=](Graph& graph, const TensorIds& in, DataType) {
                  return TensorIds{graph.add(operation, in, graph.spec(in[0]))};
                }};
  };
  EXPECT_LE(gradient_error(case_of({2, 0}), *cpu), kGradientTolerance);
  EXPECT_GT(gradient_error(case_of({2.02F, 0}), *cpu), kGradientTolerance);
  EXPECT_THROW(parity_error(case_of({2, 1}), *cpu, Precision::fp32, *cpu), RunError);
}

std::set<std::string_view> operations_in(const Graph& graph) {
  std::set<std::string_view> names;
  for (const Node& node : graph.nodes()) names.insert(node.operation.traits().name);
  return names;
}

TEST(Cases, CoverEveryOperationOfAStepWithEveryKindOfLayer) {
  const Job job = read_job(parse_yaml(R"(
model:
  - Input: {shape: [8, 8, 1]}
  - Rescaling: {scale: 2}
  - Conv2D: {filters: 2, kernel_size: 3, activation: relu, kernel_regularizer: l1}
  - BatchNormalization: {center: false}
  - Activation: {activation: softmax}
  - MaxPooling2D: {name: peaks}
  - AveragePooling2D: {inputs: activation, name: means}
  - Add: {inputs: [peaks, means]}
  - Concatenate: {inputs: [add, peaks]}
  - GlobalAveragePooling2D
  - Dropout: {rate: 0.5}
  - Dense: {units: 3, activation: softmax}
data: unused
loss: categorical_crossentropy
metrics: accuracy
)",
                                      "job"),
                           command_train);
  const MemoryMap map(job);
  const Graph step =
      StepRecipe{job, map, Precision::fp32}.training({{{{8, 8, 1}}}, Field{}}, {4, 4});

  const auto cpu = open_cpu_device({});
  std::set<std::string_view> covered;
  for (const Case& problem : operation_cases()) {
    covered.merge(operations_in(
        CaseRunner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned).graph()));
  }
  EXPECT_EQ(operations_in(step), covered);
}

}  // namespace
}  // namespace trainer
