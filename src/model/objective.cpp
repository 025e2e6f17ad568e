#include "model/objective.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arguments.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

Objective parse_loss(const Config& spelling) {
  const Names known{"sparse_categorical_crossentropy", "categorical_crossentropy",
                    "binary_crossentropy", "mean_squared_error"};
  Arguments arguments(spelling, "loss");
  const auto name = std::ranges::find_if(known, [&](const std::string& candidate) {
    return arguments.is(candidate) || (arguments.is("mse") && candidate == known[3]);
  });
  if (name == known.end()) arguments.refuse_name(known);

  Objective objective{.loss_name = *name};
  if (*name != known[3]) {
    // Sparse or not is a property of the data, so one kind serves both.
    objective.loss =
        *name == known[2] ? LossKind::binary_crossentropy : LossKind::categorical_crossentropy;
    objective.from_logits = arguments.boolean("from_logits", false);
  }
  if (const Config* ignored = *name == known[0] ? arguments.find("ignore_class") : nullptr) {
    objective.ignored_class = static_cast<int>(ignored->integer(-(1 << 24), 1 << 24));
  }
  arguments.finish();
  return objective;
}

Names parse_metrics(const Config& list) {
  const Names known{"accuracy", "acc", "sparse_categorical_accuracy", "categorical_accuracy"};
  Names metrics;
  for (const std::string& name : list.names()) {
    if (std::ranges::count(known, name) == 0) {
      throw InputError(fmt::format("{}: unknown metric {}.", list.place(), in_quotes(name)),
                       suggest(name, {"accuracy"}));
    }
    if (std::ranges::count(metrics, name) == 0) metrics.push_back(name);
  }
  return metrics;
}

}  // namespace

Objective Objective::parse(const Config& loss, const Config* metrics) {
  Objective objective = parse_loss(loss);
  if (metrics) objective.metrics = parse_metrics(*metrics);
  return objective;
}

void Objective::check(const Model& model) const {
  if (loss == LossKind::categorical_crossentropy && model.outputs()[0].shape.back() == 1) {
    throw InputError(
        fmt::format(
            "the loss is {}, but the model has one output unit, so it would always be zero.",
            loss_name),
        "Use binary_crossentropy with a sigmoid, or give the last layer one unit for each class.");
  }
}

SumAndCount Objective::lower_loss(Graph& graph, TensorId outputs, const Targets& targets) const {
  if (!is_crossentropy()) return sum_loss(graph, loss, outputs, targets);
  // Reach past a final softmax or sigmoid: the logits stay exact where probabilities saturate.
  const bool binary = loss == LossKind::binary_crossentropy;
  TensorId logits = binary ? sigmoid_logits(graph, outputs) : softmax_logits(graph, outputs);
  if (!logits) {
    const Activation inverse = binary ? Activation::clipped_logit : Activation::clipped_log;
    logits = from_logits ? outputs : activate(graph, outputs, inverse);
  }
  return sum_loss(graph, loss, logits, targets);
}

std::vector<SumAndCount> Objective::lower_metrics(Graph& graph, TensorId outputs,
                                                  const Targets& targets) const {
  const float threshold = from_logits && !sigmoid_logits(graph, outputs) ? 0.0F : 0.5F;
  std::vector<SumAndCount> sums;
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    sums.push_back(sum_accuracy(graph, outputs, targets, threshold));
  }
  return sums;
}

TensorId lower_penalties(Graph& graph, const Lowered& lowered) {
  TensorId total;
  for (std::size_t v = 0; v < lowered.variables.size(); ++v) {
    const Regularizer& regularizer = lowered.variables[v].regularizer;
    if (!regularizer) continue;
    const TensorId term = penalty(graph, lowered.values[v], regularizer.l1, regularizer.l2);
    total = total ? add(graph, total, term) : term;
  }
  return total;
}

}  // namespace trainer
