// The CPU's own convolutions, products and LSTM against oneDNN's in fp32, on seeded problems. Each
// problem draws its threads, its precision and one of the processor's instruction sets.

#include <gmock/gmock.h>

#include <random>

#include "check/case_inputs.h"
#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/vectorize.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {
namespace {

class OwnRoutines : public ::testing::Test {
 public:
  std::int64_t one_of(const Shape& choices) { return choices[random_() % choices.size()]; }
  std::int64_t up_to(std::int64_t most) { return 1 + random_() % most; }

  void TearDown() override { instruction_set = best_instruction_set(); }

  /// As a share of what the precision allows. The best instruction set comes up most.
  double error_of(const Case& problem, Precision precision) {
    const auto best = static_cast<std::int64_t>(best_instruction_set());
    instruction_set = static_cast<InstructionSet>(std::min(one_of({0, 1, 2, 3, 3, 3}), best));
    const auto threads = static_cast<int>(up_to(4));
    const auto plain = open_cpu_device({.threads = threads, .library_only = true});
    // Opened for fp32, it takes bf16 tensors also where oneDNN does not.
    const auto own = open_cpu_device({.threads = threads});
    return parity_error(problem, *own, precision, *plain) /
           (precision == Precision::fp32 ? 1e-5 : 1e-2);
  }

  Precision any_precision() { return up_to(2) == 1 ? Precision::fp32 : Precision::bf16; }

  /// With a bias and an addend, which become its epilogue.
  void expect_convolution(const Shape& x, const Shape& w, const Window& window, std::int64_t groups,
                          Precision precision) {
    const Shape y = output_shape(window, x[0], w.back());
    const Case problem = single(
        "", {activations(x), weights(w), weights({w.back()}), activations(y)},
        [&](Graph& graph, const TensorIds& in) {
          const TensorId sum = add(graph, in[3], convolve(graph, in[0], in[1], window, groups));
          return activate(graph, sum, ScalarOp::copy, in[2]);
        });
    EXPECT_LE(error_of(problem, precision), 1)
        << to_string(x) << " * " << to_string(w) << " in " << name_of(precision);
  }

 private:
  std::mt19937 random_{7};
};

TEST_F(OwnRoutines, WinogradEqualsTheLibrary) {
  for (int round = 0; round < 40; ++round) {
    const std::int64_t side = one_of({3, 3, 5});
    Shape size{side, side};
    Shape x{up_to(3), side + 2 + up_to(14), side + 2 + up_to(14), one_of({8, 16, 24, 40, 128})};
    if (round % 4 == 0) {
      size.insert(size.begin(), up_to(3));
      x.insert(x.begin() + 1, 2 + up_to(2));
    }
    const Shape ones(size.size(), 1);
    Shape w = size;
    w.insert(w.end(), {x.back(), one_of({8, 16, 24, 72, 128})});
    expect_convolution(x, w, slide(x, size, ones, ones, static_cast<Padding>(round % 3 % 2)), 1,
                       any_precision());
  }
}

TEST_F(OwnRoutines, WinogradWithStridesEqualsTheLibrary) {
  for (int round = 0; round < 40; ++round) {
    const Shape x{up_to(5), 9 + up_to(24), 9 + up_to(24), one_of({8, 16, 24, 128})};
    Window window = slide(x, {4, 4}, {2, 2}, {1, 1}, Padding::valid);
    for (WindowAxis& axis : window) {
      axis.pad_before = up_to(3) - 1;
      axis.pad_after = up_to(3) - 1;
    }
    expect_convolution(x, {4, 4, x.back(), one_of({8, 24, 72, 128})}, window, 1, any_precision());
  }
}

TEST_F(OwnRoutines, WinogradKeepsAReluShutOnABlackBackground) {
  CaseInput image = activations({2, 12, 12, 8});
  image.values = [](int variant) {
    std::vector<float> values = spread_values(2 * 12 * 12 * 8, variant);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= i / 8 % 12 == 5 ? 0.1F : 0;
    return values;
  };
  const Case problem = single(
      "", {image, weights({3, 3, 8, 8}), spread(CaseInput::Role::weight, {8}, 0)},
      [](Graph& graph, const TensorIds& in) {
        const Window window = slide(graph.shape(in[0]), {3, 3}, {1, 1}, {1, 1}, Padding::same);
        return activate(graph, convolve(graph, in[0], in[1], window), ScalarOp::relu, in[2]);
      });
  const auto bias_gradient = [&](bool library_only) {
    const auto cpu = open_cpu_device({.library_only = library_only});
    CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
    return runner.run(runner.inputs(0)).gradients[2];
  };
  EXPECT_LE(relative_error(bias_gradient(false), bias_gradient(true)), 1e-5);
}

TEST_F(OwnRoutines, SmallAndDepthwiseFiltersEqualTheLibrary) {
  for (int round = 0; round < 90; ++round) {
    Shape x{up_to(5)}, size, strides, dilation;
    const std::int64_t rank = up_to(3);
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      x.push_back(6 + up_to(rank == 1 ? 150 : 6));
      size.push_back(up_to(4));
      strides.push_back(up_to(3));
      dilation.push_back(one_of({1, 1, 2}));
    }
    x.push_back(one_of({1, 3, 8, 21}));
    if (element_count(size) == 1) continue;
    const std::int64_t groups = round % 3 == 0 ? x.back() : 1;
    Shape w = size;
    w.insert(w.end(), {x.back() / groups, groups > 1 ? groups : one_of({1, 5, 16, 45, 125})});
    expect_convolution(x, w, slide(x, size, strides, dilation, static_cast<Padding>(round % 2)),
                       groups, any_precision());
  }
}

// Filters and images that are too large for one slice, one chunk or one band.
TEST_F(OwnRoutines, WideAndGroupedFiltersEqualTheLibrary) {
  for (int round = 0; round < 48;) {
    Shape x{one_of({1, 2, 9})}, size, strides, dilation;
    const std::int64_t rank = up_to(3), stride = one_of({1, 1, 2});
    const std::int64_t side = one_of({1, 2, 3, 3, rank == 3 ? 3 : 7});
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      x.push_back(up_to(rank == 1 ? 900 : 60 / rank));
      size.push_back(side);
      strides.push_back(stride);
      dilation.push_back(stride == 1 ? one_of({1, 1, 1, 6}) : 1);
    }
    const bool is_depthwise = round % 4 == 0;
    const std::int64_t groups = is_depthwise ? one_of({40, 300}) : one_of({1, 1, 1, 3, 20});
    const Shape widths = is_depthwise ? Shape{1} : Shape{4, 16, 21, 72, 256, 1700};
    Shape w = size;
    w.insert(w.end(), {one_of(widths), one_of(widths) * groups});
    x.push_back(w[rank] * groups);
    const Window window = slide(x, size, strides, dilation, Padding::same);
    const std::int64_t y = element_count(output_shape(window, x[0], w.back()));
    if (std::max({element_count(x), element_count(w), y}) > 200'000) continue;
    expect_convolution(x, w, window, groups, any_precision());
    ++round;
  }
}

// oneDNN 2.6 gets these weight gradients wrong in bf16, and the second in fp32 too.
TEST_F(OwnRoutines, ShallowVolumesEqualFiniteDifferencesInBothPrecisions) {
  using Sizes = std::pair<Shape, std::int64_t>;
  const auto cpu = open_cpu_device({.threads = 2});
  for (const auto& [x, side] :
       {Sizes{{2, 4, 4, 4, 1}, 4}, Sizes{{1, 5, 12, 12, 16}, 7}, Sizes{{2, 3, 3, 3, 64}, 3}}) {
    const Window window = slide(x, Shape(3, side), {2, 2, 2}, {1, 1, 1}, Padding::same);
    const Case problem = single(
        "", {activations(x), weights({side, side, side, x.back(), 4})},
        [&](Graph& graph, const TensorIds& in) { return convolve(graph, in[0], in[1], window); });
    EXPECT_LE(gradient_error(problem, *cpu), kGradientTolerance) << to_string(x);
    EXPECT_LE(parity_error(problem, *cpu, Precision::bf16, *cpu), 1e-2) << to_string(x);
  }
}

TEST_F(OwnRoutines, ProductsEqualTheLibrary) {
  const Shape sizes{2, 7, 16, 45, 130, 600, 2100};
  for (int round = 0; round < 30;) {
    const std::int64_t m = one_of(sizes), n = one_of(sizes), k = one_of(sizes);
    if (std::max({m * n, m * k, k * n}) > 300'000) continue;
    const Case problem =
        single("", {activations({m, k}), weights({k, n}), weights({n})},
               [](Graph& graph, const TensorIds& in) {
                 return activate(graph, matmul(graph, in[0], in[1]), ScalarOp::copy, in[2]);
               });
    EXPECT_LE(error_of(problem, any_precision()), 1) << m << " x " << k << " x " << n;
    ++round;
  }
}

// oneDNN 2.6 is no judge of these: on one channel and two threads, its gradient is wrong.
TEST_F(OwnRoutines, PointwiseFiltersEqualFiniteDifferences) {
  for (int round = 0; round < 60; ++round) {
    const Shape x{up_to(3), up_to(3), 6 + up_to(20), one_of({1, 1, 2, 3, 8, 21, 70})};
    const Shape w{1, 1, x.back(), one_of({1, 5, 45, 125})};
    const Window window = slide(x, {1, 1}, {up_to(2), up_to(3)}, {1, 1}, Padding::valid);
    const Case problem = single(
        "", {activations(x), weights(w)},
        [&](Graph& graph, const TensorIds& in) { return convolve(graph, in[0], in[1], window); });
    const auto cpu = open_cpu_device({.threads = static_cast<int>(up_to(4))});
    EXPECT_LE(gradient_error(problem, *cpu), 1e-3) << to_string(x) << " * " << to_string(w);
  }
}

TEST_F(OwnRoutines, DeclineAnEpilogueThatTheyWouldLeaveOut) {
  const auto cpu = open_cpu_device({});
  const Matmul plain{.m = 8, .n = 8, .k = 8};
  const Matmul transposed{.m = 8, .n = 8, .k = 8, .transpose_a = true};
  EXPECT_NE(cpu->prepare(plain, {.has_addend = true, .has_relu = true}), nullptr);
  EXPECT_EQ(cpu->prepare(plain, {.has_bias_gradient = true}), nullptr);
  EXPECT_EQ(cpu->prepare(transposed, {.has_addend = true}), nullptr);
  EXPECT_EQ(cpu->prepare(transposed, {.has_mask = true}), nullptr);
}

TEST_F(OwnRoutines, TheLstmEqualsTheLibrary) {
  for (int round = 0; round < 12; ++round) {
    const std::int64_t batch = one_of({1, 7, 110}), features = up_to(9), units = up_to(20);
    const Case problem{"",
                       {activations({batch, up_to(5), features}), weights({features, 4 * units}),
                        weights({units, 4 * units}), weights({4 * units}),
                        activations({batch, units}), weights({batch, units})},
                       [](Graph& graph, const TensorIds& in, DataType) {
                         const auto run = [&](bool training) {
                           return recur(graph, {Cell::lstm, training}, in[0], {in[1], in[2], in[3]},
                                        {in[4], in[5]});
                         };
                         const RecurrentResults trained = run(true);
                         const RecurrentResults inferred = run(false);
                         return TensorIds{add(graph, trained.states[0], trained.states[1]),
                                          trained.y, inferred.y, inferred.states[1]};
                       }};
    EXPECT_LE(error_of(problem, Precision::fp32), 1) << "round " << round;
  }
}

}  // namespace
}  // namespace trainer
