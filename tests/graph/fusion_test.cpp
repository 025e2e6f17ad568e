#include "graph/fusion.h"

#include <gmock/gmock.h>

#include "check/case_inputs.h"
#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "graph/backward.h"
#include "graph/fused_group.h"
#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "graph/operations/step/collective.h"
#include "support/random_graphs.h"

namespace trainer {
namespace {

TEST(Fusion, ChangesNoResultOfRandomGraphs) {
  const auto one = open_cpu_device({.threads = 1});
  const auto three = open_cpu_device({.threads = 3});
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Case problem = random_case(seed);
    EXPECT_LE(fusion_error(problem, seed % 4 == 0 ? *three : *one), 1e-5) << problem.name;
  }
}

TEST(Fusion, RandomGraphsInBf16StayCloseToFp32) {
  const auto cpu = open_cpu_device({.threads = 2});
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Case problem = random_case(seed);
    CaseRunner wide(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
    CaseRunner narrow(problem, *cpu, DataType::bf16, CaseRunner::Memory::planned);
    const Arrays inputs = wide.inputs(0);
    EXPECT_LE(relative_error(narrow.run(inputs).outputs[0], wide.run(inputs).outputs[0]),
              parity_tolerance(Precision::bf16))
        << problem.name;
  }
}

TEST(Fusion, ChangesNoResultOfTheTable) {
  const auto cpu = open_cpu_device({});
  for (const Case& problem : operation_cases()) {
    EXPECT_LE(fusion_error(problem, *cpu), 1e-5) << problem.name;
  }
}

/// A layer between two operations that nothing fuses with, forward and backward.
class FusedLayer : public ::testing::Test {
 public:
  using Build = std::function<TensorId(TensorId x)>;

  TensorId input(const Shape& shape, DataType type = DataType::f32) {
    const TensorId source = graph.source({shape, type}, next_place(Region::input));
    wanted.push_back(source);
    return source;
  }
  Normalization weights(const Shape& shape) { return {input(shape), input(shape), 1e-3F}; }

  Graph fused(const Shape& shape, const Build& build) {
    const TensorId y = build(input(shape, DataType::bf16));
    store(graph, y, next_place(Region::results));
    differentiate(graph, {{y, graph.source(graph.spec(y), next_place(Region::input))}}, wanted,
                  [&](std::size_t, TensorId gradient) {
                    store(graph, gradient, next_place(Region::gradients));
                  });
    return fuse(std::move(graph), {});
  }

  /// How often the fused groups read or write a tensor of the layer's size.
  int streams(const Shape& shape, const Build& build) {
    const Graph result = fused(shape, build);
    int count = 0;
    for (const Node& node : result.nodes()) {
      for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
        for (const TensorId tensor : *tensors) {
          const bool is_large = result.spec(tensor).count() == element_count(shape);
          count += is_large && node.operation.as<FusedGroup>() ? 1 : 0;
        }
      }
    }
    return count;
  }

  Location next_place(Region region) { return {region, ++places << 24U}; }

  Graph graph;
  TensorIds wanted;
  std::size_t places = 0;
  const Shape images{8, 1024, 64};
};

// Forward reads x and writes y. Backward reads dy and x, once or twice, and writes dx.

TEST_F(FusedLayer, AFormulaIsOnePassEachWay) {
  EXPECT_EQ(streams(images,
                    [&](TensorId x) {
                      const TensorId gate = affine(
                          graph, unary(graph, ScalarOp::erf, affine(graph, x, 0.7F)), 0.5F, 0.5F);
                      return multiply(graph, x, gate);
                    }),
            2 + 3);
}

TEST_F(FusedLayer, BatchNormWithAnActivationStoresNothingBetween) {
  EXPECT_EQ(streams(images,
                    [&](TensorId x) {
                      return activate(graph, normalize_by_batch(graph, x, weights({64}), {8, 8}).y,
                                      ScalarOp::relu);
                    }),
            2 + 2 + 3);
}

TEST_F(FusedLayer, LayerNormIsOnePassForward) {
  EXPECT_EQ(streams(images,
                    [&](TensorId x) {
                      const TensorId y =
                          normalize_over(graph, cast(graph, x, DataType::f32), weights({64}), {2});
                      return cast(graph, y, DataType::bf16);
                    }),
            2 + 2 + 3);
}

TEST_F(FusedLayer, GroupNormReadsItsInputOnceForEachStatistic) {
  EXPECT_EQ(streams(images,
                    [&](TensorId x) {
                      const TensorId y =
                          normalize_groups(graph, cast(graph, x, DataType::f32), weights({64}), 8);
                      return activate(graph, cast(graph, y, DataType::bf16), ScalarOp::silu);
                    }),
            1 + 1 + 2 + 2 + 3);
}

TEST_F(FusedLayer, SumsBiasesAndRelusBecomeEpilogues) {
  const Graph result = fused({2, 8, 8, 8}, [&](TensorId x) {
    const Window window = slide(graph.shape(x), {3, 3}, {1, 1}, {1, 1}, Padding::same);
    const TensorId first = convolve(graph, x, input({3, 3, 8, 8}), window);
    const TensorId hidden = activate(graph, first, ScalarOp::relu, input({8}));
    const TensorId sum = add(graph, x, convolve(graph, hidden, input({3, 3, 8, 8}), window));
    return convolve(graph, sum, input({3, 3, 8, 8}), window);
  });
  std::vector<Epilogue> epilogues;
  for (const Node& node : result.nodes()) epilogues.push_back(node.epilogue);
  EXPECT_THAT(epilogues,
              ::testing::IsSupersetOf({Epilogue{.has_bias = true, .has_relu = true},
                                       Epilogue{.has_addend = true}, Epilogue{.has_mask = true},
                                       Epilogue{.has_bias_gradient = true}}));
}

TEST_F(FusedLayer, NoReadMovesBehindABucketThatChangesItsTensor) {
  const TensorId gradient = affine(graph, input({64}), 2);
  const Location place = next_place(Region::gradients);
  store(graph, gradient, place);
  const TensorId cheap = affine(graph, gradient, 3);
  graph.add_node(Operation(StartBucket{}), {graph.source({{128}}, place)}, {});
  store(graph, affine(graph, cheap, 4), next_place(Region::results));
  const Graph result = fuse(std::move(graph), {});
  ASSERT_TRUE(result.nodes()[result.nodes().size() - 2].operation.as<StartBucket>());
  EXPECT_EQ(result.nodes().back().inputs, TensorIds{cheap});
}

TEST_F(FusedLayer, AGradientThatIsStillNeededIsHandedOutAsACopy) {
  const TensorId first = input({64}), second = input({64});
  const TensorId y = add(graph, first, second);
  TensorIds given;
  differentiate(graph, {{y, fill(graph, {{64}}, 1)}}, wanted,
                [&](std::size_t, TensorId gradient) { given.push_back(graph.owner(gradient)); });
  EXPECT_NE(given.at(0), given.at(1));
}

TEST_F(FusedLayer, AnOperationWithoutAGradientIsRefused) {
  const auto build = [&](TensorId x) { return binary(graph, ScalarOp::tanh_gradient, x, x); };
  EXPECT_THROW(fused(images, build), InputError);
}

TEST(Fusion, ASpeltOutGateIsOneOperationWithTheSameValues) {
  const auto cpu = open_cpu_device({});
  for (const ScalarOp op : {ScalarOp::sigmoid, ScalarOp::erf}) {
    for (const float stretch : {1.0F, kernels::kHalfRootOfTwo, -1.702F}) {
      const auto build = [&](Graph& graph, const TensorIds& in, DataType) {
        const TensorId x = affine(graph, in[0], 0.5F, 0.25F);
        const TensorId gate = affine(graph, unary(graph, op, affine(graph, x, stretch)), 3,
                                     op == ScalarOp::erf ? 3 : 0);
        const TensorId y = multiply(graph, gate, x);
        EXPECT_FALSE(applies(graph.producer(y), ScalarOp::multiply));
        return TensorIds{y, elementwise(graph, ScalarOp::multiply, {gate, x}, graph.spec(x))};
      };
      const Case problem{"gate", {activations({3, 21})}, build};
      CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
      const Arrays results = runner.run(runner.inputs(0)).outputs;
      EXPECT_LE(relative_error(results[0], results[1]), 1e-6);
    }
  }
}

// In 16 bits, the maximum of a stored value differs from that of the same value before rounding.
TEST(Fusion, AMaximumFindsItsPeakInEveryPrecision) {
  const Case problem =
      single("peaks", {activations({40, 33})}, [](Graph& graph, const TensorIds& in) {
        const TensorId x = unary(graph, ScalarOp::tanh, multiply(graph, in[0], in[0]));
        const TensorId joined = concatenate(graph, {x, x}, 1);
        return add(graph, reduce(graph, Reduction::maximum, x, {1}),
                   reduce(graph, Reduction::sum, joined, {1}));
      });
  const auto cpu = open_cpu_device({});
  CaseRunner runner(problem, *cpu, DataType::bf16, CaseRunner::Memory::planned);
  EXPECT_THAT(runner.run(runner.inputs(0)).gradients[0],
              ::testing::Each(::testing::Not(::testing::IsNan())));
}

}  // namespace
}  // namespace trainer
