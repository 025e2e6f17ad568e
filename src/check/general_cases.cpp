// The cases for arithmetic, reductions and copies, which formulas and the rarer layers lower to.

#include "check/case_inputs.h"
#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/gather.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

CaseInput positive(const Shape& shape) { return spread(Role::weight, shape, 0.25F, 1); }

void add_functions(std::vector<Case>& cases) {
  // Every kink lies between two of the inputs' values.
  constexpr float kBetween = 1.0F / 128;
  using enum ScalarOp;
  const auto add_case = [&](ScalarOp op, const CaseInput& x,
                            const std::vector<float>& numbers = {}) {
    cases.push_back(single(info_of(op).name, {x}, [=](Graph& graph, const TensorIds& in) {
      ScalarArguments arguments{in[0]};
      arguments.insert(arguments.end(), numbers.begin(), numbers.end());
      return elementwise(graph, op, arguments);
    }));
  };
  const CaseInput x = activations({3, 7});
  for (const ScalarOp op :
       {abs, square, exp, erf, silu, sin, cos, softplus, softsign, mish, gelu, gelu_tanh}) {
    add_case(op, x);
  }
  for (const ScalarOp op : {sqrt, inverse_sqrt, log, log1p}) add_case(op, positive({3, 7}));
  add_case(clip, x, {-1 + kBetween, 0.5F + kBetween});
  add_case(capped_relu, x, {1 + kBetween});
  add_case(elu, x, {0.7F});
  cases.push_back(single("rectify", {x}, [](Graph& graph, const TensorIds& in) {
    return trainer::rectify(graph, in[0], 0.25F + kBetween, 1 + kBetween, 0.3F);
  }));
  cases.push_back(
      {"steps", {spread(Role::fixed, {3, 7})}, [](Graph& graph, const TensorIds& in, DataType) {
         TensorIds results;
         for (const ScalarOp kind : {sign, floor, ceil, round}) {
           results.push_back(unary(graph, kind, in[0]));
         }
         return results;
       }});
}

void add_arithmetic(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, ScalarOp kind, const CaseInput& a,
                            const CaseInput& b) {
    cases.push_back(single(name, {a, b}, [=](Graph& graph, const TensorIds& in) {
      return binary(graph, kind, in[0], in[1]);
    }));
  };
  const auto never_equal = [](const Shape& shape) {
    return spread(Role::weight, shape, 1, 1.0F / 128);
  };
  add_case("add_by_channel", ScalarOp::add, activations({2, 3, 21}), weights({21}));
  add_case("subtract_by_row", ScalarOp::subtract, activations({2, 3, 21}), weights({2, 3, 1}));
  add_case("multiply_outer", ScalarOp::multiply, activations({2, 1, 5, 1}), weights({3, 1, 7}));
  add_case("divide", ScalarOp::divide, activations({3, 21}), positive({3, 21}));
  add_case("power", ScalarOp::power, positive({3, 7}), weights({1, 7}));
  add_case("maximum", ScalarOp::maximum, activations({3, 21}), never_equal({21}));
  add_case("minimum", ScalarOp::minimum, never_equal({}), activations({3, 21}));
  cases.push_back(
      single("where", {activations({3, 7}), weights({7}), labels({3, 1}, 2)},
             [](Graph& graph, const TensorIds& in) { return where(graph, in[2], in[0], in[1]); }));
  cases.push_back(
      {"comparisons",
       {labels({3, 7}, 3), labels({7}, 3)},
       [](Graph& graph, const TensorIds& in, DataType) {
         TensorIds results{one_hot(graph, in[0], 3), argmax(graph, in[0], 1),
                           constant(graph, {70}, spread_values(70, 0))};
         using enum ScalarOp;
         for (const ScalarOp kind : {less, less_equal, greater, greater_equal, equal, not_equal}) {
           results.push_back(binary(graph, kind, in[0], in[1]));
         }
         return results;
       }});
}

void add_reductions(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, Reduction kind, const Shape& shape, const Axes& axes,
                            float step) {
    cases.push_back(single(name, {activations(shape)}, [=](Graph& graph, const TensorIds& in) {
      return reduce(graph, kind, in[0], axes);
    }));
    cases.back().step = step;
  };
  add_case("sum_of_two_axes", Reduction::sum, {2, 3, 4, 21}, {0, 2}, 1.0F / 32);
  cases.push_back(
      single("sum_of_a_long_axis", {fractions(Role::fixed, {2, 17'000})},
             [](Graph& graph, const TensorIds& in) { return mean(graph, in[0], {1}); }));
  add_case("largest", Reduction::maximum, {1, 130, 1}, {1, 2}, 1.0F / 512);
  add_case("smallest", Reduction::minimum, {2, 5, 21}, {1}, 1.0F / 512);
}

void add_copies(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, const Shape& shape, auto copy) {
    cases.push_back(mapping(name, activations(shape), copy));
  };
  add_case("transpose", {2, 3, 5, 7}, [](Graph& graph, TensorId x) {
    return transpose(graph, x, {0, 3, 1, 2});
  });
  add_case("slice", {2, 6, 21}, [](Graph& graph, TensorId x) {
    return slice(graph, x, {0, 1, 2}, {2, 3, 18});
  });
  add_case("slice_with_a_step", {2, 8, 3},
           [](Graph& graph, TensorId x) { return slice(graph, x, 1, 1, 3, 3); });
  add_case("pad", {2, 3, 1}, [](Graph& graph, TensorId x) {
    return pad(graph, x, {0, 2, 1}, {0, 1, 2});
  });
  add_case("reverse", {2, 5, 7},
           [](Graph& graph, TensorId x) { return reverse(graph, reverse(graph, x, 1), 2); });
  add_case("broadcast", {2, 3, 1, 5}, [](Graph& graph, TensorId x) {
    return broadcast(graph, x, {2, 3, 4, 5});
  });
  add_case("split_with_an_unused_part", {2, 6, 5}, [](Graph& graph, TensorId x) {
    const TensorIds parts = split(graph, x, 1, 3);
    return multiply(graph, parts[0], parts[2]);
  });
  for (const Interpolation rule : {Interpolation::nearest, Interpolation::linear}) {
    add_case(rule == Interpolation::linear ? "resize_linear" : "resize_nearest", {2, 3, 7, 5},
             [=](Graph& graph, TensorId x) {
               return resize(graph, resize(graph, x, 1, 10, rule), 2, 3, rule);
             });
  }
}

void add_transposed_convolutions(std::vector<Case>& cases) {
  const auto add_case = [&](const char* name, const Shape& result, const Shape& size,
                            const Shape& strides, Padding padding) {
    const Window window = slide(result, size, strides, Shape(size.size(), 1), padding);
    Shape kernel = size;
    kernel.insert(kernel.end(), {result.back(), 3});
    cases.push_back(single(name, {activations(output_shape(window, 2, 3)), weights(kernel)},
                           [=](Graph& graph, const TensorIds& in) {
                             return convolve_transposed(graph, in[0], in[1], window);
                           }));
  };
  add_case("transposed_1d_gaps", {2, 9, 2}, {2}, {3}, Padding::valid);
  add_case("transposed_2d_uneven", {2, 6, 8, 5}, {3, 4}, {2, 2}, Padding::same);
  add_case("transposed_3d", {2, 4, 4, 3, 2}, {2, 2, 3}, {2, 2, 1}, Padding::same);
}

}  // namespace

void add_general_cases(std::vector<Case>& cases) {
  add_functions(cases);
  add_arithmetic(cases);
  add_reductions(cases);
  add_copies(cases);
  add_transposed_convolutions(cases);
  cases.push_back({"gather_rows",
                   {weights({20, 21}), labels({3, 9}, 19)},
                   [](Graph& graph, const TensorIds& in, DataType type) {
                     return TensorIds{gather_rows(graph, in[0], stop_gradient(graph, in[1]), type)};
                   }});
  cases.push_back({"noise", {step_input()}, [](Graph& graph, const TensorIds& in, DataType type) {
                     return TensorIds{noise(graph, {{3, 21}, type}, in[0], 16)};
                   }});
}

}  // namespace trainer
