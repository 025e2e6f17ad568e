// An objective's settings and scores. Its graph is in objective/lower_objective.cpp.

#include "objective/objective.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "objective/by_output.h"
#include "objective/output.h"

namespace trainer {
namespace {

/// Hands out the totals in their order.
class TotalsReader {
 public:
  explicit TotalsReader(std::span<const double> totals) : rest_(totals) {}

  std::span<const double> take(std::size_t count) {
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  double take_mean() {
    const std::span<const double> pair = take(2);
    return Metric::ratio(pair[0], pair[1]);
  }

 private:
  std::span<const double> rest_;
};

}  // namespace

Objective::Objective(const Model& model, const Config& loss, const Config* loss_weights,
                     const Config* metrics) {
  const PerOutput losses = losses_by_output(loss, model.outputs());
  const std::vector<double> weights = weights_by_output(loss_weights, model.outputs());
  const PerOutput measures = metrics_by_output(metrics, model.outputs());
  if (std::ranges::all_of(losses, &std::vector<Config>::empty)) loss.refuse("at least one loss");

  std::vector<Output> all;
  for (const ModelOutput& output : model.outputs()) {
    const std::size_t o = all.size();
    all.emplace_back(output, losses[o], weights[o], measures[o]);
  }
  // MONAI's weights.
  for (int level = 1; level <= std::ssize(model.side_outputs()); ++level) {
    all[0].side_weights.push_back(std::ldexp(1.0, -std::min(level, 4)));
  }
  outputs_ = std::make_shared<const std::vector<Output>>(std::move(all));
  name_columns(metrics ? metrics->place() : loss.place());
  couples_samples_ = model.sums_activity();
  try_lowering();
}

Objective::Objective(const OwnObjective& own, const Config* loss_weights)
    : outputs_(std::make_shared<const std::vector<Output>>()), columns_{{"loss", false}} {
  std::vector<ModelOutput> named;
  for (const std::string& name : own.losses) {
    named.push_back({name});
    columns_.push_back({name, false});
  }
  own_weights_ = weights_by_output(loss_weights, named);
}

Objective::Objective(const Model& model, const Names& phases, std::vector<TargetNeeds> needs)
    : outputs_(std::make_shared<const std::vector<Output>>()),
      own_weights_(phases.size(), 1),
      own_needs_(std::move(needs)),
      columns_{{"loss", false}} {
  for (const std::string& name : phases) {
    if (phases.size() > 1) columns_.push_back({name + "_loss", false});
  }
  Graph graph;
  model.lower(graph, {.local_batch = {1, 2, true}, .input_shapes = model.fitting_shapes()});
  couples_samples_ =
      model.sums_activity() || std::ranges::any_of(graph.nodes(), [](const Node& node) {
        return node.operation.traits().couples_samples;
      });
}

std::span<const Objective::Output> Objective::outputs() const { return *outputs_; }

void Objective::name_columns(const std::string& place) {
  const bool has_several = outputs().size() > 1;
  std::set<std::string> taken{"epoch", "learning_rate", "samples"};
  const auto add = [&](ScoreColumn column) {
    // As in Keras, a second `precision` is `precision_1`.
    const std::string stem = column.name;
    for (int repeat = 1; !taken.insert(column.name).second; ++repeat) {
      column.name = fmt::format("{}_{}", stem, repeat);
    }
    columns_.push_back(column);
    return column.name;
  };
  add({"loss", false});
  for (const Output& output : outputs()) {
    if (has_several && !output.terms.empty()) add({output.model.name + "_loss", false});
  }
  for (const Output& output : outputs()) {
    for (const Metric& metric : output.metrics) {
      const std::string prefix = has_several ? output.model.name + "_" : "";
      const std::string name = add({prefix + metric.name, metric.higher_is_better});
      for (const std::int64_t c : metric.classes) {
        add({fmt::format("{}_class_{}", name, c), metric.higher_is_better, true,
             c == 0 && output.has_background()});
      }
    }
  }
  for (const std::string& name : taken) {
    if (!name.empty() && !taken.contains("val_" + name)) continue;
    throw InputError(fmt::format("{}: a metric cannot be called {}.", place,
                                 in_quotes(name.empty() ? name : "val_" + name)),
                     "Give it another name.");
  }
}

std::vector<TargetNeeds> Objective::target_needs() const {
  std::vector<TargetNeeds> needs = own_needs_;
  for (const Output& output : outputs()) needs.push_back(output.needs);
  return needs;
}

std::string Objective::loss_meaning() const {
  std::string meaning = fmt::format("{}", fmt::join(own_weights_, " "));
  for (const Output& output : outputs()) {
    meaning += fmt::format("{} * ", output.weight);
    for (const LossTerm& term : output.terms) meaning += term.meaning() + "\n";
  }
  return meaning;
}

std::size_t Objective::total_count() const {
  std::size_t count = 2 + 2 * own_weights_.size();
  for (const Output& output : outputs()) {
    count += 2 * output.terms.size() * (1 + output.side_weights.size()) +
             (output.is_segmentation() ? 2 : 0);
    for (const Metric& metric : output.metrics) count += metric.sum_count;
  }
  return count;
}

std::vector<double> Objective::scores(std::span<const double> totals) const {
  TotalsReader reader(totals);
  std::vector<double> values{0};
  for (const double weight : own_weights_) {
    values.push_back(reader.take_mean());
    values[0] += weight * values.back();
  }
  for (const Output& output : outputs()) {
    double loss = 0;
    for (const LossTerm& term : output.terms) loss += term.weight * reader.take_mean();
    for (const double side : output.side_weights) {
      for (const LossTerm& term : output.terms) loss += side * term.weight * reader.take_mean();
    }
    values[0] += output.weight * loss;
    if (outputs().size() > 1 && !output.terms.empty()) values.push_back(loss);
  }
  for (const Output& output : outputs()) {
    for (const Metric& metric : output.metrics) {
      const std::vector<double> scores = metric.finish(reader.take(metric.sum_count));
      std::copy_n(scores.begin(), 1 + metric.classes.size(), std::back_inserter(values));
    }
  }
  values[0] += reader.take_mean();
  values.resize(columns_.size());  // A single phase has no column of its own.
  return values;
}

std::span<double> Objective::penalties_in(std::span<double> totals) const {
  return totals.last(2 + 2 * std::ranges::count_if(outputs(), &Output::is_segmentation)).first(2);
}

Names Objective::outputs_without_foreground(std::span<const double> totals) const {
  TotalsReader reader(totals.last(2 * std::ranges::count_if(outputs(), &Output::is_segmentation)));
  Names names;
  for (const Output& output : outputs()) {
    if (!output.is_segmentation()) continue;
    const std::span<const double> counts = reader.take(2);
    if (counts[0] > 0 && counts[1] == 0) names.push_back(output.model.name);
  }
  return names;
}

}  // namespace trainer
