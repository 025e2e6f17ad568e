#include <gmock/gmock.h>

#include <regex>
#include <set>

#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"
#include "support/run_test.h"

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

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({1, io.out().count() + overrun}, kernels::Fill{io.out(), 0});
    launcher.map({io.out().count(), 1},
                 kernels::ApplyScalarOp{.columns = kernels::Divisor(io.out().count()),
                                        .arguments = {{io.in(0)}},
                                        .numbers = {0, 2},
                                        .y = io.out(),
                                        .op = ScalarOp::multiply});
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

std::set<std::string> operations_in_the_sources() {
  const std::regex declaration(R"re(kTraits\{\s*\.name = "(\w+)")re");
  std::set<std::string> names;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(testing::source_file("src/graph"))) {
    if (!file.is_regular_file()) continue;
    std::string text = File::open(file).head(file.file_size());
    for (std::smatch match; std::regex_search(text, match, declaration); text = match.suffix()) {
      names.insert(match[1]);
    }
  }
  return names;
}

TEST(Cases, CoverEveryOperation) {
  // These need peers or a plan, and whole runs test them.
  std::set<std::string> covered{"all_reduce",     "start_bucket",    "finish_buckets",
                                "start_transfer", "finish_transfer", "split_sums"};
  const auto cpu = open_cpu_device({});
  for (const Case& problem : operation_cases()) {
    for (const FusionTarget& target : {fusion_target(*cpu), FusionTarget::unfused()}) {
      const CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned, target);
      for (const Node& node : runner.graph().nodes()) covered.emplace(node.operation.traits().name);
    }
  }
  // These have no kernel, and show in the graph only as their definitions.
  covered.insert({"normalize", "broadcast"});
  covered.insert("repack");  // Only on a GPU, where every case with a convolution has it.
  EXPECT_EQ(covered, operations_in_the_sources());
}

}  // namespace
}  // namespace trainer
