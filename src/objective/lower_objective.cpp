#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/shape.h"
#include "objective/output.h"

namespace trainer {
namespace {

TensorId scalar(Graph& graph, std::int64_t value) {
  return fill(graph, {}, static_cast<float>(value));
}

TensorId global_count(const LossTerm& term, const Comparison& comparison, TensorId local_count) {
  Graph& graph = comparison.graph();
  const LocalBatch& local_batch = comparison.local_batch();
  if (term.divisor == LossTerm::Divisor::nothing) return scalar(graph, local_batch.global_size);
  if (term.divisor == LossTerm::Divisor::rows_in_score) return scalar(graph, 1);
  // Where rows can be left out, only the data knows how many the global batch has.
  if (comparison.row_weights(term.divisor == LossTerm::Divisor::weights)) {
    return all_reduce(graph, local_count, local_batch);
  }
  return scalar(graph, local_batch.global_size * comparison.rows_per_sample());
}

void add_terms(const std::vector<LossTerm>& terms, const Comparison& comparison, double weight,
               Measured& measured) {
  for (const LossTerm& term : terms) {
    const auto [sum, count] = term.lower(comparison, true);
    measured.totals.insert(measured.totals.end(), {sum, count});
    measured.parts.push_back(
        {sum, global_count(term, comparison, count), static_cast<float>(weight * term.weight)});
  }
}

/// For a side output, by the nearest value. The two shapes have the batch and the channels.
Truth shrunken(Graph& graph, Truth truth, const Shape& from, const Shape& to) {
  const auto shrink = [&](TensorId x) {
    for (std::size_t axis = 1; axis + 1 < to.size(); ++axis) {
      x = resize(graph, x, axis, to[axis], Interpolation::nearest);
    }
    return x;
  };
  truth.targets = shrink(truth.targets);
  if (!truth.weights) return truth;
  truth.weights = reshape(graph, shrink(reshape(graph, truth.weights, without_last(from))),
                          {to[0], element_count(without_batch(without_last(to)))});
  return truth;
}

}  // namespace

/// Weight penalties count once for each sample, so that ranks add up to one, for any split.
TensorId Objective::lower_penalties(Graph& graph, const Lowered& model,
                                    const LocalBatch& local_batch) {
  TensorId total;
  const auto include = [&](TensorId term) { total = total ? add(graph, total, term) : term; };
  for (std::size_t v = 0; v < model.variables.size(); ++v) {
    const Regularizer& regularizer = model.variables[v].regularizer;
    const TensorId weight = model.rewritten[v] ? model.rewritten[v] : model.values[v];
    if (regularizer) include(penalty(graph, weight, regularizer.l1, regularizer.l2));
  }
  if (total) total = affine(graph, total, static_cast<float>(local_batch.size));
  if (model.activity_penalty) include(reshape(graph, model.activity_penalty, {}));
  return total;
}

Measured Objective::lower(Graph& graph, const Lowered& model, const std::vector<Truth>& truths,
                          const LocalBatch& local_batch) const {
  Measured measured;
  const auto include = [&](const TensorIds& sums) {
    measured.totals.insert(measured.totals.end(), sums.begin(), sums.end());
  };
  for (std::size_t k = 0; k < own_weights_.size(); ++k) {
    if (!model.own_losses[k]) {
      include({fill(graph, {{2}}, 0)});
      continue;
    }
    include({model.own_losses[k], scalar(graph, local_batch.size)});
    measured.parts.push_back({model.own_losses[k], scalar(graph, local_batch.global_size),
                              static_cast<float>(own_weights_[k])});
  }
  std::vector<Comparison> comparisons;
  for (const Output& output : outputs()) {
    const std::size_t o = comparisons.size();
    const Comparison& comparison = comparisons.emplace_back(
        output.compare(graph, local_batch, model.outputs[o], model.masks[o], truths[o]));
    add_terms(output.terms, comparison, output.weight, measured);
    for (std::size_t s = 0; s < output.side_weights.size(); ++s) {
      if (model.side_outputs.empty()) {
        include({fill(graph, {{2 * std::ssize(output.terms)}}, 0)});
        continue;
      }
      const TensorId side = model.side_outputs[s];
      const Truth truth =
          shrunken(graph, truths[o], graph.shape(model.outputs[o]), graph.shape(side));
      add_terms(output.terms, output.compare(graph, local_batch, side, {}, truth),
                output.weight * output.side_weights[s], measured);
    }
  }
  for (std::size_t o = 0; o < comparisons.size(); ++o) {
    const Comparison original = comparisons[o].in_original_units();
    for (const Metric& metric : outputs()[o].metrics) {
      include(metric.lower(original, metric.is_weighted));
    }
  }
  if (const TensorId penalties = lower_penalties(graph, model, local_batch)) {
    include({penalties, scalar(graph, local_batch.size)});
    measured.parts.push_back({penalties, scalar(graph, local_batch.global_size)});
  } else {
    include({fill(graph, {{2}}, 0)});
  }
  for (std::size_t o = 0; o < comparisons.size(); ++o) {
    if (outputs()[o].is_segmentation()) include(foreground_counts().lower(comparisons[o], false));
  }
  return measured;
}

/// Finds a formula's mistakes before any data is read, and sees whether one sums over the batch.
void Objective::try_lowering() {
  // With many divisors, so that a formula can cut up a free axis.
  constexpr std::int64_t kFreeSize = 240;
  const LocalBatch local_batch{1, 2, true};
  Graph graph;
  Lowered model;
  std::vector<Truth> truths;
  for (const Output& output : outputs()) {
    Shape shape = with_batch(local_batch.size, output.model.shape);
    std::ranges::replace(shape, kFree, kFreeSize);
    model.outputs.push_back(graph.source({shape}));
    model.masks.emplace_back();
    if (output.needs.shape) shape = with_batch(local_batch.size, *output.needs.shape);
    truths.push_back({graph.source({shape})});
    couples_samples_ |=
        std::ranges::count(output.terms, LossTerm::Divisor::nothing, &LossTerm::divisor) > 0 ||
        std::ranges::any_of(output.metrics, &Metric::sums_batches);
  }
  lower(graph, model, truths, local_batch);
  couples_samples_ |= std::ranges::any_of(
      graph.nodes(), [](const Node& node) { return node.operation.traits().couples_samples; });
}

}  // namespace trainer
