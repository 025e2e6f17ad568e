// The chains that fusion shortens, in sizes that the CPU's own routines take. The bias keeps sums
// away from ReLU's kink.

#include "check/case_inputs.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/neural/pooling.h"

namespace trainer {
namespace {

TensorId convolve_same(Graph& graph, TensorId x, TensorId w) {
  const Shape size(graph.shape(w).begin(), graph.shape(w).end() - 2);
  const Shape ones(size.size(), 1);
  return convolve(graph, x, w, slide(graph.shape(x), size, ones, ones, Padding::same));
}

/// Far above zero for every other channel, and far below it for the rest.
CaseInput decisive_bias(std::int64_t channels) {
  return {Role::weight, {{channels}}, [=](int /*variant*/) {
            std::vector<float> values(channels, 4);
            for (std::int64_t c = 0; c < channels; c += 2) values[c] = -4;
            return values;
          }};
}

CaseInput small_weights(const Shape& shape) { return spread(Role::weight, shape, 1.0F / 32); }

}  // namespace

void add_fusion_cases(std::vector<Case>& cases) {
  const auto add_case = [&](Case problem) {
    problem.step = 1.0F / 32;
    cases.push_back(std::move(problem));
  };
  add_case(single("convolution_bias_relu_twice",
                  {activations({2, 5, 6, 8}), small_weights({3, 3, 8, 8}), decisive_bias(8)},
                  [](Graph& graph, const TensorIds& in) {
                    const TensorId y = convolve_same(graph, in[0], in[1]);
                    return convolve_same(graph, activate(graph, y, ScalarOp::relu, in[2]), in[1]);
                  }));
  add_case(single("convolution_5x5_residual",
                  {activations({1, 7, 5, 8}), small_weights({5, 5, 8, 8})},
                  [](Graph& graph, const TensorIds& in) {
                    return add(graph, in[0], convolve_same(graph, in[0], in[1]));
                  }));
  cases.push_back(
      single("relu_batch_norm_residual",
             {activations({3, 2, 3, 6}), spread(Role::weight, {6}, 0.25F, 1), weights({6})},
             [](Graph& graph, const TensorIds& in) {
               const TensorId x = activate(graph, in[0], ScalarOp::relu);
               const TensorId y = normalize_by_batch(graph, x, {in[1], in[2], 0.1F}, {3, 3}).y;
               return add(graph, in[0], y);
             }));
  // Each of the three passes of a product gets an addend.
  add_case(single("product_of_a_shared_matrix", {activations({5, 9}), small_weights({9, 9})},
                  [](Graph& graph, const TensorIds& in) {
                    const TensorId y = add(graph, in[0], matmul(graph, in[0], in[1]));
                    return matmul(graph, y, in[1]);
                  }));
  const auto add_norm = [&](const char* name, const Shape& x, const auto& normalize) {
    cases.push_back(single(
        name, {activations(x), spread(Role::weight, {x.back()}, 0.25F, 1), weights({x.back()})},
        [=](Graph& graph, const TensorIds& in) {
          return normalize(graph, cast(graph, in[0], DataType::f32),
                           Normalization{in[1], in[2], 0.1F});
        }));
  };
  add_norm("layer_norm", {2, 5, 24}, [](Graph& graph, TensorId x, const Normalization& weights) {
    return normalize_over(graph, x, weights, {2});
  });
  add_norm("group_norm", {2, 7, 12}, [](Graph& graph, TensorId x, const Normalization& weights) {
    return normalize_groups(graph, x, weights, 3);
  });
  cases.push_back(
      single("relu_max_pool", {activations({2, 4, 5, 9})}, [](Graph& graph, const TensorIds& in) {
        const Shape two{2, 2};
        return max_pool(graph, activate(graph, in[0], ScalarOp::relu),
                        slide(graph.shape(in[0]), two, two, {1, 1}, Padding::same));
      }));
}

}  // namespace trainer
