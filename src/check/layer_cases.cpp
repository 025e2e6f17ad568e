// The cases for the operations that layers lower to. Sizes are odd on purpose: they reach the
// tails of vector loops, uneven padding, and windows that do not cover their input.

#include "check/case_inputs.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/neural/pooling.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

using enum Padding;

struct ConvolutionCase {
  const char* name;
  Shape input, size, strides, dilation;
  Padding padding;
  std::int64_t filters;
  std::int64_t groups = 1;
};

void add_convolutions(std::vector<Case>& cases) {
  for (const ConvolutionCase& c : std::vector<ConvolutionCase>{
           {"1d", {2, 9, 3}, {3}, {1}, {1}, valid, 4},
           {"1d_strided_uneven", {2, 10, 2}, {3}, {2}, {1}, same, 3},
           {"2d_one_channel", {2, 6, 7, 1}, {3, 3}, {1, 1}, {1, 1}, same, 16},
           {"2d_wide", {1, 5, 4, 16}, {3, 3}, {1, 1}, {1, 1}, same, 24},
           {"2d_even_kernel", {2, 5, 6, 3}, {2, 4}, {1, 1}, {1, 1}, same, 5},
           {"2d_strided_uneven", {2, 8, 7, 3}, {3, 3}, {2, 2}, {1, 1}, same, 4},
           {"2d_leftover", {2, 8, 9, 2}, {3, 2}, {3, 2}, {1, 1}, valid, 3},
           {"2d_pointwise_strided", {2, 6, 5, 5}, {1, 1}, {2, 2}, {1, 1}, same, 7},
           {"2d_dilated", {1, 8, 7, 3}, {3, 2}, {1, 1}, {2, 3}, same, 4},
           {"2d_groups", {2, 5, 5, 6}, {3, 3}, {1, 1}, {1, 1}, same, 9, 3},
           {"2d_depthwise", {1, 6, 5, 8}, {3, 3}, {2, 1}, {1, 1}, same, 8, 8},
           {"2d_kernel_over_input", {2, 2, 3, 2}, {5, 5}, {1, 1}, {1, 1}, same, 3},
           {"3d", {1, 4, 5, 3, 2}, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, same, 4},
           {"3d_strided_groups", {2, 5, 4, 6, 4}, {2, 3, 2}, {2, 2, 1}, {1, 1, 1}, same, 6, 2}}) {
    Shape filter = c.size;
    filter.push_back(c.input.back() / c.groups);
    filter.push_back(c.filters);
    cases.push_back(single(
        std::string("convolution_") + c.name, {activations(c.input), weights(filter)},
        [=](Graph& graph, const TensorIds& in) {
          return convolve(graph, in[0], in[1],
                          slide(c.input, c.size, c.strides, c.dilation, c.padding), c.groups);
        }));
  }
}

struct PoolCase {
  const char* name;
  Shape input, size, strides;
  Padding padding;
};

void add_pools(std::vector<Case>& cases) {
  for (const PoolCase& c :
       std::vector<PoolCase>{{"1d_gaps", {2, 11, 3}, {2}, {3}, valid},
                             {"2d_leftover", {2, 3, 5, 21}, {2, 2}, {2, 2}, valid},
                             {"2d_overlapping", {2, 6, 5, 4}, {3, 3}, {2, 1}, same},
                             {"2d_global", {2, 5, 7, 6}, {5, 7}, {5, 7}, valid},
                             {"3d_uneven", {1, 3, 5, 4, 3}, {2, 2, 3}, {2, 2, 2}, same}}) {
    const Window window = slide(c.input, c.size, c.strides, Shape(c.size.size(), 1), c.padding);
    cases.push_back(mapping(std::string("max_pool_") + c.name, activations(c.input),
                            [=](Graph& graph, TensorId x) { return max_pool(graph, x, window); }));
    cases.push_back(
        mapping(std::string("average_pool_") + c.name, activations(c.input),
                [=](Graph& graph, TensorId x) { return average_pool(graph, x, window); }));
  }
}

void add_activations(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, ScalarOp kind, std::vector<CaseInput> inputs) {
    cases.push_back(single(name, std::move(inputs), [=](Graph& graph, const TensorIds& in) {
      return activate(graph, in[0], kind, in.size() > 1 ? in[1] : TensorId{});
    }));
  };
  const CaseInput x = activations({3, 21});
  const CaseInput bias = spread(Role::weight, {21}, 1, 1.0F / 128);  // So that no sum is zero.
  add_case("relu", ScalarOp::relu, {x});
  add_case("bias_relu", ScalarOp::relu, {x, bias});
  add_case("bias_tanh", ScalarOp::tanh, {x, bias});
  add_case("bias_sigmoid", ScalarOp::sigmoid, {x, bias});
  add_case("bias_many_rows", ScalarOp::copy, {activations({2100, 5}), weights({5})});
  add_case("bias_many_columns", ScalarOp::copy, {activations({2, 1100}), weights({1100})});
  cases.push_back(mapping("clipped_log", fractions(Role::weight, {3, 7}), clipped_log));
  cases.push_back(mapping("clipped_logit", fractions(Role::weight, {3, 7}), clipped_logit));
  cases.push_back(mapping("softmax", activations({2, 3, 7}), softmax));
}

void add_batch_norms(std::vector<Case>& cases) {
  for (const Shape& shape : {Shape{3, 2, 3, 21}, Shape{5, 7}, Shape{2, 2100, 3}}) {
    const Shape channels{shape.back()};
    cases.push_back(
        {"batch_norm_" + std::to_string(shape.size()) + "d",
         {activations(shape), spread(Role::weight, channels, 0.25F, 1), weights(channels)},
         [=](Graph& graph, const TensorIds& in, DataType) {
           const BatchNormalized result =
               normalize_by_batch(graph, in[0], {in[1], in[2], 1e-3F}, {shape[0], shape[0]});
           return TensorIds{result.y, result.statistics.mean, result.statistics.variance};
         },
         1.0F / 32});
  }
  cases.push_back(single("batch_norm_frozen",
                         {activations({4, 21}), weights({21}), weights({21}),
                          spread(Role::fixed, {21}), fractions(Role::fixed, {21})},
                         [](Graph& graph, const TensorIds& in) {
                           return normalize(graph, in[0], {in[1], in[2], 1e-3F}, {in[3], in[4]});
                         }));
}

}  // namespace

void add_layer_cases(std::vector<Case>& cases) {
  add_convolutions(cases);
  add_pools(cases);
  add_activations(cases);
  add_batch_norms(cases);
  const auto product = [](Graph& graph, const TensorIds& in) {
    return matmul(graph, in[0], in[1]);
  };
  cases.push_back(single("matmul", {activations({5, 7}), weights({7, 3})}, product));
  cases.push_back(
      single("matmul_over_steps", {activations({2, 3, 16}), weights({16, 24})}, product));
  cases.push_back(single("matmul_one_unit", {activations({1, 9}), weights({9, 1})}, product));
  // Wide enough for tensor cores, and with every bit of the mantissa in use, so that TF32 shows.
  const auto full = [](Role role, const Shape& shape) { return spread(role, shape, 0.1234567F); };
  cases.push_back(single("matmul_full_mantissa",
                         {full(Role::activation, {16, 32}), full(Role::weight, {32, 32})},
                         product));
  cases.push_back(
      single("convolution_full_mantissa",
             {full(Role::activation, {1, 4, 4, 32}), full(Role::weight, {3, 3, 32, 32})},
             [](Graph& graph, const TensorIds& in) {
               return convolve(graph, in[0], in[1],
                               slide(graph.shape(in[0]), {3, 3}, {1, 1}, {1, 1}, same));
             }));
  cases.push_back(single("affine", {activations({3, 7})}, [](Graph& graph, const TensorIds& in) {
    return affine(graph, in[0], 0.5F, -1);
  }));
  cases.push_back(single("add_with_a_shared_input", {activations({3, 7}), weights({3, 7})},
                         [](Graph& graph, const TensorIds& in) {
                           return add(graph, add(graph, in[0], in[1], 2, 0.5F), in[0]);
                         }));
  cases.push_back(single(
      "concatenate_channels", {activations({2, 3, 5}), activations({2, 3, 17}), weights({2, 3, 1})},
      [](Graph& graph, const TensorIds& in) { return concatenate(graph, in, 2); }));
  cases.push_back(single("concatenate_rows_and_flatten",
                         {activations({2, 3, 5}), activations({2, 1, 5})},
                         [](Graph& graph, const TensorIds& in) {
                           return reshape(graph, concatenate(graph, in, 1), {2, 20});
                         }));
  cases.push_back(single(
      "dropout", {activations({3, 5, 7}), step_input()},
      [](Graph& graph, const TensorIds& in) { return dropout(graph, in[0], in[1], 0.25F, 16); }));
}

}  // namespace trainer
