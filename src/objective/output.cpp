#include "objective/output.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/activation.h"

namespace trainer {
namespace {

LossTerm parse_term(const Config& config, const ModelOutput& output) {
  Arguments arguments(config, "loss");
  std::optional<LossTerm> term = LossTerm::read(arguments, output);
  if (!term) arguments.refuse_name(LossTerm::known_names());
  term->weight = arguments.number("weight", 1);
  arguments.find("name");
  arguments.choice("dtype", {"float32"});
  arguments.finish();
  if (term->formula && !term->reads("y_pred") && !term->reads("probability") &&
      !term->reads("logits")) {
    throw InputError(term->place + ": the loss does not depend on the model's output.",
                     "Use y_pred in its formula.");
  }
  return *term;
}

/// What serves all of the terms.
TargetNeeds needs_of(const std::vector<LossTerm>& terms) {
  TargetNeeds all{.is_quantity = true};
  for (const LossTerm& term : terms) {
    all.kind = std::max(all.kind, term.needs.kind);
    all.is_quantity &= term.needs.is_quantity;
    all.takes_logits |= term.from_logits || term.name == "Expression";  // It may squash them.
    all.is_distance |= term.margin.has_value();
    all.is_overlap |= term.name.starts_with("dice") || term.name == "tversky";
    all.shape = term.needs.shape;
    if (all.shape != terms[0].needs.shape) {
      throw InputError(term.place + ": the losses of one output need targets of different shapes.",
                       "Join them in one formula.");
    }
    if (!term.needs.ignored_class) continue;
    if (all.ignored_class && all.ignored_class != term.needs.ignored_class) {
      throw InputError(term.place + ": the losses of one output ignore different classes.",
                       "Give ignore_class once. It holds for all of them.");
    }
    all.ignored_class = term.needs.ignored_class;
  }
  return all;
}

/// Keras's metrics take the output's shape, or else a class number for each of its rows.
void require_targets(const Metric& metric, const std::optional<Shape>& given,
                     const ModelOutput& output) {
  if (metric.target_shape == given) return;
  if (!metric.target_shape) {
    const std::int64_t count = element_count(given.value()), all = element_count(output.shape);
    if (count == all / channels_of(output) || (count == all && !output.channels_first)) return;
  }
  throw InputError(fmt::format("the metric {} needs targets of another shape than the loss.",
                               in_quotes(metric.name)),
                   "Leave it out, or write it as an Expression with the target_shape of the loss.");
}

}  // namespace

Objective::Output::Output(ModelOutput of_model, const std::vector<Config>& losses,
                          double loss_weight, const std::vector<Config>& metric_configs)
    : model(std::move(of_model)), weight(loss_weight) {
  for (const Config& config : losses) terms.push_back(parse_term(config, model));
  for (const Config& config : metric_configs) metrics.push_back(Metric::parse(config, model));
  needs = terms.empty() ? TargetNeeds{usual_needs(model).kind} : needs_of(terms);
  for (const Metric& metric : metrics) require_targets(metric, needs.shape, model);
  needs.is_multi_label = model.ends_in_sigmoid;
  for (const LossTerm& term : terms) {
    if (!term.is_crossentropy() || (model.gives_probabilities && !model.ends_in_sigmoid)) continue;
    needs.is_multi_label = term.fused == LossKind::binary_crossentropy;
  }
}

Comparison Objective::Output::compare(Graph& graph, const LocalBatch& local_batch, TensorId values,
                                      TensorId mask, const Truth& truth) const {
  const bool is_sigmoid = static_cast<bool>(sigmoid_logits(graph, values));
  Reading reading{.is_multi_label = needs.is_multi_label};
  for (const LossTerm& term : terms) {
    reading.is_logits |= term.from_logits && !is_sigmoid;
    if (term.margin) reading.margin = term.margin;
  }
  return {graph, local_batch, values, mask, truth, needs.ignored_class, reading};
}

}  // namespace trainer
