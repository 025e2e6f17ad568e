// The CPU's own convolutions and LSTM against oneDNN's, on seeded problems.

#include <gmock/gmock.h>

#include <random>

#include "check/case_inputs.h"
#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/activation.h"
#include "graph/operations/convolution.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/recurrent.h"

namespace trainer {
namespace {

class OwnRoutines : public ::testing::Test {
 public:
  std::int64_t one_of(const Shape& choices) { return choices[random_() % choices.size()]; }
  std::int64_t up_to(std::int64_t most) { return 1 + random_() % most; }

  double error_of(const Case& problem) {
    const auto threads = static_cast<int>(up_to(4));
    const auto plain = open_cpu_device({.threads = threads, .library_only = true});
    return parity_error(problem, *open_cpu_device({.threads = threads}), Precision::fp32, *plain);
  }

  /// With a bias and an addend, which become its ending.
  void expect_convolution(const Shape& x, const Shape& w, const Window& window,
                          std::int64_t groups) {
    const Shape y = output_shape(window, x[0], w.back());
    const Case problem = single(
        "", {activations(x), weights(w), weights({w.back()}), activations(y)},
        [&](Graph& graph, const TensorIds& in) {
          const TensorId sum = add(graph, in[3], convolve(graph, in[0], in[1], window, groups));
          return activate(graph, sum, ScalarOp::copy, in[2]);
        });
    EXPECT_LE(error_of(problem), 1e-5) << to_string(x) << " * " << to_string(w);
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
    expect_convolution(x, w, slide(x, size, ones, ones, static_cast<Padding>(round % 3 % 2)), 1);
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
                       groups);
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
    EXPECT_LE(error_of(problem), 1e-5) << "round " << round;
  }
}

}  // namespace
}  // namespace trainer
