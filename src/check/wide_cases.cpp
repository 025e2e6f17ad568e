// Cases whose sizes reach what the odd ones do not: a GPU's 16-byte accesses, each size of team for
// a row, and sums that several blocks share.

#include "check/case_inputs.h"
#include "graph/backward.h"
#include "graph/operations/activation.h"
#include "graph/operations/gather.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/loss.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/neural/pooling.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/selection.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

void add_wide_copies(std::vector<Case>& cases) {
  cases.push_back(mapping("pad_wide", activations({2, 3, 5, 8}), [](Graph& graph, TensorId x) {
    return pad(graph, x, {0, 1, 2, 0}, {0, 2, 1, 8});
  }));
  cases.push_back(mapping("slice_off_the_grid", activations({3, 24}), [](Graph& graph, TensorId x) {
    return slice(graph, x, {0, 2}, {3, 16});
  }));
  cases.push_back(
      mapping("transpose_wide", activations({2, 24, 3, 40}), [](Graph& graph, TensorId x) {
        return transpose(graph, x, {0, 3, 2, 1});
      }));
  cases.push_back(
      mapping("split_in_ten_and_join", activations({3, 2, 80}), [](Graph& graph, TensorId x) {
        const TensorIds parts = split(graph, x, 2, 10);
        return concatenate(graph, {parts[9], x, parts[0], parts[4]}, 2);
      }));
  cases.push_back(mapping("resize_wide", activations({2, 3, 4, 8}), [](Graph& graph, TensorId x) {
    return resize(graph, x, 2, 7, Interpolation::linear);
  }));
  cases.push_back(single(
      "dropout_wide", {activations({3, 5, 16}), step_input()},
      [](Graph& graph, const TensorIds& in) { return dropout(graph, in[0], in[1], 0.25F, 16); }));
}

void add_wide_pools(std::vector<Case>& cases) {
  const Shape shape{2, 4, 6, 8};
  for (const std::int64_t size : {2, 3}) {
    const Window window = slide(shape, {size, size}, {2, 2}, {1, 1}, Padding::same);
    const std::string suffix = "_pool_wide_" + std::to_string(size);
    cases.push_back(mapping("max" + suffix, activations(shape),
                            [=](Graph& graph, TensorId x) { return max_pool(graph, x, window); }));
    cases.push_back(mapping("average" + suffix, activations(shape), [=](Graph& graph, TensorId x) {
      return average_pool(graph, x, window);
    }));
  }
}

/// Its gradient is a result, as the slopes are too small for finite differences.
Case wide_loss(const std::string& name, LossKind kind, const Shape& shape, bool is_labelled) {
  const Shape rows{shape[0]};
  return {name,
          {spread(Role::fixed, shape, 2),
           is_labelled ? labels(rows, static_cast<int>(shape[1])) : fractions(Role::fixed, shape),
           fractions(Role::fixed, rows)},
          [=](Graph& graph, const TensorIds& in, DataType type) {
            const TensorId logits = cast(graph, in[0], type);
            const Targets targets{in[1], in[2], 3, 0.125};
            const SumAndCount loss = sum_loss(graph, kind, logits, targets);
            TensorIds results{loss.sum, loss.count, sum_accuracy(graph, logits, targets, 0).sum};
            differentiate(graph, {{loss.sum, fill(graph, {}, 1)}}, {logits},
                          [&](std::size_t, TensorId gradient) { results.push_back(gradient); });
            return results;
          }};
}

void add_teams(std::vector<Case>& cases) {
  for (const Shape& shape : {Shape{37, 2}, Shape{19, 21}, Shape{11, 45}, Shape{3, 1101}}) {
    const std::string width = "_" + std::to_string(shape[1]);
    cases.push_back(mapping("softmax" + width, activations(shape), softmax));
    cases.back().step = 1.0F / 32;
    cases.push_back(
        wide_loss("sparse_crossentropy" + width, LossKind::categorical_crossentropy, shape, true));
  }
  cases.push_back(wide_loss("crossentropy_of_many_classes", LossKind::categorical_crossentropy,
                            {3, 9001}, false));
  cases.push_back(
      wide_loss("binary_crossentropy_wide", LossKind::binary_crossentropy, {9, 43}, false));
  cases.push_back(
      wide_loss("mean_squared_error_wide", LossKind::mean_squared_error, {9, 64}, false));
}

void add_shared_sums(std::vector<Case>& cases) {
  cases.push_back({"statistics_of_many_rows",
                   {spread(Role::fixed, {2, 400, 72}, 1, 0.5F)},
                   [](Graph& graph, const TensorIds& in, DataType type) {
                     const TensorId ones = fill(graph, {{72}}, 1);
                     const Statistics statistics =
                         normalize_by_batch(graph, cast(graph, in[0], type), {ones, ones, 1e-3F},
                                            {2, 2})
                             .statistics;
                     return TensorIds{statistics.mean, statistics.variance};
                   }});
  // Runs of equal indices that are shorter than a chunk, and that span several.
  for (const int used_rows : {3, 90}) {
    cases.push_back({"gather_of_many_indices_" + std::to_string(used_rows),
                     {weights({used_rows + 2, 8}), labels({3, 201}, used_rows)},
                     [](Graph& graph, const TensorIds& in, DataType type) {
                       return TensorIds{gather_rows(graph, in[0], in[1], type)};
                     }});
  }
  cases.push_back(
      single("take_rows_wide", {activations({2, 5, 16}), labels({2, 70}, 5)},
             [](Graph& graph, const TensorIds& in) { return take_rows(graph, in[0], in[1]); }));
}

}  // namespace

void add_wide_cases(std::vector<Case>& cases) {
  add_wide_copies(cases);
  add_wide_pools(cases);
  add_teams(cases);
  add_shared_sums(cases);
}

}  // namespace trainer
