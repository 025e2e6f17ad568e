// The CPU's attention in tiles against its definition, and both against values worked out by hand.

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "check/attention_cases.h"
#include "check/case_inputs.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/vectorize.h"

namespace trainer {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

class CpuAttention : public ::testing::Test {
 public:
  void TearDown() override { instruction_set = best_instruction_set(); }

  static CaseRunner::Results results_of(const Case& problem, Device& device, bool is_plain,
                                        DataType type = DataType::f32) {
    CaseRunner runner(problem, device, type, CaseRunner::Memory::guarded,
                      is_plain ? FusionTarget::unfused() : fusion_target(device));
    const auto is_attention = [](const Node& node) { return node.operation.as<Attention>(); };
    EXPECT_EQ(std::ranges::count_if(runner.graph().nodes(), is_attention), is_plain ? 0 : 2);
    // As one vector, since a query that sees a single key has a gradient of exactly zero.
    CaseRunner::Results results = runner.run(runner.inputs(0));
    std::vector<float> all;
    for (const auto& one : results.gradients) all.insert(all.end(), one.begin(), one.end());
    results.gradients = {all};
    return results;
  }

  static CaseInput given(CaseInput::Role role, const Shape& shape,
                         const std::vector<float>& values) {
    return {role, {shape}, [=](int) { return values; }};
  }
};

TEST_F(CpuAttention, EqualsItsDefinitionOnDrawnShapes) {
  const auto best = static_cast<unsigned>(best_instruction_set());
  for (unsigned seed = 0; seed < 60; ++seed) {
    instruction_set = static_cast<InstructionSet>(std::min(seed % 5, best));
    const auto cpu = open_cpu_device({.threads = static_cast<int>(1 + seed % 3)});
    const Case problem = attention_case("", drawn_attention(seed));
    const CaseRunner::Results expected = results_of(problem, *cpu, true);
    EXPECT_LE(worst_error(results_of(problem, *cpu, false), expected), 2e-5) << seed;
    EXPECT_LE(worst_error(results_of(problem, *cpu, false, DataType::bf16), expected), 3e-2)
        << seed;
  }
}

TEST_F(CpuAttention, GradientsAgreeWithFiniteDifferencesOnDrawnShapes) {
  const auto cpu = open_cpu_device({});
  for (const unsigned seed : {1, 2, 3, 5, 6, 7}) {
    EXPECT_LE(gradient_error(attention_case("", drawn_attention(seed)), *cpu), kGradientTolerance)
        << seed;
  }
}

// PyTorch's scaled_dot_product_attention gives the same.
TEST_F(CpuAttention, AHiddenRowIsZeroAndAHugeBiasIsArithmetic) {
  using Role = CaseInput::Role;
  const std::vector<float> bias{0,         std::log(3.0F), -INFINITY, 0,        -INFINITY,
                                -INFINITY, -1e9F,          -1e9F,     -FLT_MAX, -FLT_MAX};
  const Case problem = single(
      "",
      {given(Role::activation, {1, 5, 1, 1}, {0, 1, 1, 1, 1}),
       given(Role::activation, {1, 2, 1, 1}, {1, 2}), given(Role::activation, {1, 2, 1, 1}, {4, 8}),
       given(Role::weight, {1, 1, 5, 2}, bias)},
      [](Graph& graph, const TensorIds& in) {
        return attention(graph, {in[0], in[1], in[2], {}, in[3]}, {});
      });
  const auto cpu = open_cpu_device({});
  const CaseRunner::Results plain = results_of(problem, *cpu, true);
  EXPECT_THAT(plain.outputs[0], Pointwise(FloatNear(1e-5F), std::vector<float>{7, 8, 0, 6, 6}));
  EXPECT_LE(worst_error(results_of(problem, *cpu, false), plain), 1e-5);
}

TEST_F(CpuAttention, AMaskForEachQueryEqualsCausality) {
  std::vector<float> triangle(3 * 4);
  for (int i = 0; i < 3 * 4; ++i) triangle[i] = i % 4 <= i / 4 ? 1 : 0;
  const auto masked = [&](bool is_causal) {
    return single("",
                  {activations({2, 3, 2, 4}), activations({2, 4, 1, 4}), activations({2, 4, 1, 3}),
                   given(CaseInput::Role::fixed, {1, 1, 3, 4}, triangle)},
                  [=](Graph& graph, const TensorIds& in) {
                    return attention(graph, {in[0], in[1], in[2], is_causal ? TensorId{} : in[3]},
                                     {.is_causal = is_causal});
                  });
  };
  const auto cpu = open_cpu_device({});
  EXPECT_LE(
      worst_error(results_of(masked(false), *cpu, false), results_of(masked(true), *cpu, false)),
      1e-5);
}

}  // namespace
}  // namespace trainer
