// The cases for batched and transposed products, and for einsum.

#include "check/case_inputs.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/einsum.h"
#include "graph/operations/matmul.h"
#include "graph/operations/rearrange.h"

namespace trainer {

void add_product_cases(std::vector<Case>& cases) {
  const auto product = [&](std::string name, const Shape& a, const Shape& b, Transposes turned) {
    cases.push_back(single(
        std::move(name), {activations(a), weights(b)},
        [=](Graph& graph, const TensorIds& in) { return matmul(graph, in[0], in[1], turned); }));
  };
  product("matmul_batched", {2, 3, 5, 8}, {2, 3, 8, 7}, {});
  product("matmul_batched_a_transposed", {3, 4, 5}, {3, 4, 18}, {.a = true});
  product("matmul_batched_b_transposed", {2, 5, 6}, {2, 3, 6}, {.b = true});
  product("matmul_both_transposed", {4, 3}, {5, 4}, {true, true});
  product("matmul_broadcast", {2, 1, 2, 3, 4}, {3, 1, 4, 2}, {});
  product("matmul_shared_a", {3, 4}, {2, 4, 5}, {});
  cases.push_back(single("matmul_tied_head", {activations({2, 3, 8}), weights({19, 8})},
                         [](Graph& graph, const TensorIds& in) {
                           return matmul(graph, in[0], transpose(graph, in[1], {1, 0}));
                         }));
  cases.push_back(
      single("matmul_batched_epilogue",
             {activations({3, 2, 4}), weights({3, 4, 5}), activations({3, 2, 5}), weights({5})},
             [](Graph& graph, const TensorIds& in) {
               const TensorId y = add(graph, matmul(graph, in[0], in[1]), in[2]);
               return binary(graph, ScalarOp::add, y, in[3]);
             }));
  cases.push_back(single("einsum", {activations({2, 3, 2, 4}), weights({2, 5, 2, 4}), weights({5})},
                         [](Graph& graph, const TensorIds& in) {
                           return einsum(graph, "...qhd,...khd,k->...hq", in);
                         }));
}

}  // namespace trainer
