// The cases for operations that choose rows or regions by value.

#include "check/case_inputs.h"
#include "graph/operations/neural/regions.h"
#include "graph/operations/reduction.h"
#include "graph/operations/selection.h"

namespace trainer {
namespace {

/// Up to 9 wide, round a picture of 16 by 16 and partly outside it.
CaseInput boxes(std::int64_t batch, std::int64_t count) {
  return {Role::fixed, {{batch, count, 4}}, [=](int variant) {
            std::vector<float> values = spread_values(batch * count * 4, variant);
            for (std::size_t i = 0; i < values.size(); ++i) {
              values[i] = i % 4 < 2 ? 6 + 4 * values[i] : values[i - 2] + 5 + 2 * values[i];
            }
            return values;
          }};
}

}  // namespace

void add_selection_cases(std::vector<Case>& cases) {
  cases.push_back(
      single("top_k", {spread(Role::fixed, {3, 301})},
             [](Graph& graph, const TensorIds& in) { return top_k(graph, in[0], 21); }));
  cases.push_back(
      single("take_rows", {activations({2, 5, 3, 7}), labels({2, 9}, 5)},
             [](Graph& graph, const TensorIds& in) { return take_rows(graph, in[0], in[1]); }));
  cases.push_back(single(
      "take_along_axis", {activations({2, 3, 5, 4}), labels({1, 3, 7, 1}, 5)},
      [](Graph& graph, const TensorIds& in) { return take_along_axis(graph, in[0], in[1], 2); }));
  cases.push_back(mapping("cumulative_sum", activations({2, 7, 3}),
                          [](Graph& graph, TensorId x) { return cumulative_sum(graph, x, 1); }));
  cases.push_back(single(
      "non_max_suppression", {boxes(2, 70)},
      [](Graph& graph, const TensorIds& in) { return non_max_suppression(graph, in[0], 0.3F); }));
  cases.push_back(single(
      "roi_align",
      {activations({2, 8, 7, 13}), activations({2, 4, 4, 13}), boxes(2, 5), labels({2, 5}, 2)},
      [](Graph& graph, const TensorIds& in) {
        return roi_align(graph, {{in[0], 0.5F}, {in[1], 0.25F}}, in[2], in[3], 3);
      }));
  // With more boxes than one word has bits, and channels for several vectors.
  cases.push_back(single("roi_align_wide", {activations({2, 6, 5, 72}), boxes(2, 35)},
                         [](Graph& graph, const TensorIds& in) {
                           return roi_align(graph, {{in[0], 0.375F}}, in[1], {}, 2);
                         }));
}

}  // namespace trainer
