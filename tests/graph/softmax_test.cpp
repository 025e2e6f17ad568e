// Softmax and the losses against their plain definitions in other operations.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "check/case_inputs.h"
#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/neural/loss.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

using Definition = std::function<TensorId(Graph&, const TensorIds&)>;

CaseInput drawn(CaseInput::Role role, const Shape& shape, float low, float high,
                bool is_whole = false) {
  return {role, {shape}, [=](int) {
            std::mt19937 random(element_count(shape));
            std::vector<float> values(element_count(shape));
            for (float& value : values) {
              value = std::uniform_real_distribution(low, high)(random);
              if (is_whole) value = std::floor(value);
            }
            return values;
          }};
}

CaseRunner::Results results_of(const std::vector<CaseInput>& inputs, const Definition& definition) {
  const auto cpu = open_cpu_device({.threads = 3});
  const Case problem = single("", inputs, definition);
  CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
  return runner.run(runner.inputs(0));
}

void expect_alike(const std::vector<CaseInput>& inputs, const Definition& fast,
                  const Definition& plain) {
  const CaseRunner::Results actual = results_of(inputs, fast);
  const CaseRunner::Results expected = results_of(inputs, plain);
  EXPECT_LE(relative_error(actual.outputs[0], expected.outputs[0]), 1e-5);
  EXPECT_LE(relative_error(actual.gradients[0], expected.gradients[0]), 1e-5);
}

TensorId plain_log_softmax(Graph& graph, TensorId x) {
  const TensorId peak = stop_gradient(graph, reduce(graph, Reduction::maximum, x, {1}));
  const TensorId shifted = binary(graph, ScalarOp::subtract, x, peak);
  const TensorId sum = reduce(graph, Reduction::sum, unary(graph, ScalarOp::exp, shifted), {1});
  return binary(graph, ScalarOp::subtract, shifted, unary(graph, ScalarOp::log, sum));
}

/// On both sides of where the CPU turns its vectors, and with rows and columns left over.
const std::vector<Shape> kSoftmaxShapes{{37, 2}, {4500, 3}, {21, 32},
                                        {7, 33}, {5, 1000}, {4, 50'257}};

TEST(Softmax, EqualsItsDefinition) {
  for (const Shape& shape : kSoftmaxShapes) {
    SCOPED_TRACE(to_string(shape));
    expect_alike(
        {drawn(CaseInput::Role::weight, shape, 195, 205)},
        [](Graph& graph, const TensorIds& in) { return softmax(graph, in[0]); },
        [](Graph& graph, const TensorIds& in) {
          return unary(graph, ScalarOp::exp, plain_log_softmax(graph, in[0]));
        });
  }
}

TEST(Softmax, GivesNothingToMaskedLogitsAndPassesNanOn) {
  for (const std::int64_t width : {4, 70}) {
    std::vector<float> logits(3 * width, -INFINITY);
    logits[width - 1] = logits[1] = -3;
    std::fill_n(logits.begin() + width, width, -FLT_MAX);
    logits[2 * width] = NAN;
    logits[2 * width + 1] = 0;
    const std::vector<float> y =
        results_of({{CaseInput::Role::fixed, {{3, width}}, [&](int) { return logits; }}},
                   [](Graph& graph, const TensorIds& in) { return softmax(graph, in[0]); })
            .outputs[0];
    EXPECT_EQ(y[0], 0);
    EXPECT_EQ(y[1], 0.5F);
    EXPECT_FLOAT_EQ(y[width], 1 / static_cast<float>(width));
    EXPECT_TRUE(std::isnan(y[2 * width + 1]));
  }
}

TEST(Crossentropy, EqualsItsDefinition) {
  using enum CaseInput::Role;
  for (const Shape& shape : kSoftmaxShapes) {
    const auto classes = static_cast<float>(shape[1]);
    for (const bool is_sparse : {true, false}) {
      for (const float smoothing : {0.0F, 0.125F}) {
        SCOPED_TRACE(to_string(shape) + (is_sparse ? " sparse " : " dense ") +
                     std::to_string(smoothing));
        const std::vector<CaseInput> inputs{drawn(weight, shape, -12, 8),
                                            is_sparse
                                                ? drawn(fixed, {shape[0]}, -1, classes - 0.5F, true)
                                                : drawn(fixed, shape, 0, 2 / classes),
                                            drawn(fixed, {shape[0], 1}, 0.5F, 2)};
        const auto fast = [&](Graph& graph, const TensorIds& in) {
          return sum_loss(graph, LossKind::categorical_crossentropy, in[0],
                          {in[1], in[2], -1, smoothing})
              .sum;
        };
        const auto plain = [&](Graph& graph, const TensorIds& in) {
          const TensorId hard = is_sparse ? one_hot(graph, in[1], shape[1]) : in[1];
          // An ignored label's row of targets is all zeros.
          const TensorId counts =
              binary(graph, ScalarOp::greater, reduce(graph, Reduction::sum, hard, {1}), 0.0F);
          const TensorId targets = affine(graph, hard, 1 - smoothing, smoothing / classes);
          const TensorId terms =
              multiply(graph, multiply(graph, targets, plain_log_softmax(graph, in[0])),
                       multiply(graph, counts, in[2]));
          return affine(graph, reshape(graph, reduce(graph, Reduction::sum, terms, {0, 1}), {}),
                        -1);
        };
        expect_alike(inputs, fast, plain);
      }
    }
  }
}

TEST(Accuracy, TakesTheFirstOfEqualPeaks) {
  for (const std::int64_t width : {3, 40, 1001}) {
    constexpr std::int64_t kRows = 50;
    const CaseInput outputs =
        drawn(CaseInput::Role::fixed, {kRows, width}, 0, static_cast<float>(width) / 2, true);
    const std::vector<float> values = outputs.values(0);
    std::vector<float> answers;
    for (auto row = values.begin(); row != values.end(); row += width) {
      const bool is_wrong = answers.size() % 5 == 0;
      answers.push_back(
          static_cast<float>(std::max_element(row, row + width) - row + (is_wrong ? 1 : 0)));
    }
    const auto accuracy = [](Graph& graph, const TensorIds& in) {
      return sum_accuracy(graph, in[0], {in[1]}, 0).sum;
    };
    const CaseInput targets{CaseInput::Role::fixed, {{kRows}}, [&](int) { return answers; }};
    EXPECT_EQ(results_of({outputs, targets}, accuracy).outputs[0], std::vector<float>{40}) << width;
  }
}

}  // namespace
}  // namespace trainer
