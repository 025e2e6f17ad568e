#include <algorithm>

#include "job/logits.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "objective/by_output.h"

namespace trainer {
namespace {

void read_class_weights(const Config& weights, Job& job) {
  if (weights.text == "balanced") return;  // The data will tell.
  if (!weights.is_map() && !weights.is_list()) {
    weights.refuse("'balanced', or a map from class to weight",
                   "Write it like {0: 1, 1: 5} or {cat: 1, dog: 5}.");
  }
  if (job.model.outputs().size() > 1) {
    throw InputError(weights.subject() + " needs a model with one output.",
                     "Give each output sample weights, or a focal loss with 'alpha'.");
  }
  const Shape& output = job.model.outputs()[0].shape;
  const std::int64_t classes = std::max<std::int64_t>(output.empty() ? 1 : output.back(), 2);
  const bool has_classes =
      job.objective.value().target_needs()[0].kind != TargetNeeds::Kind::values;
  if (!has_classes || (weights.is_list() && std::ssize(weights.items) > classes)) {
    throw InputError(
        fmt::format("{} names a class that the model and its loss do not have.", weights.subject()),
        fmt::format("Use a cross-entropy loss, and the classes 0 to {}.", classes - 1));
  }
  // Whether a key is a name shows only when the data is open.
  std::map<int, float>& by_number = job.data.class_weights;
  for (const Config& item : weights.items) {
    const auto weight = static_cast<float>(item.number(0));
    const std::int64_t label =
        weights.is_list() ? std::ssize(by_number) : parse_integer(item.key).value_or(-1);
    if (label >= 0 && label < classes) by_number[static_cast<int>(label)] = weight;
    if (weights.is_map()) job.data.named_class_weights[item.key] = weight;
  }
}

Objective own_objective(const Config& settings, const OwnObjective& own) {
  for (const char* key : {"loss", "metrics", "class-weight"}) {
    const Config* value = settings.find(key);
    if (!value || value->elements().empty()) continue;
    throw InputError(
        fmt::format("{} does not apply: a model for {} brings its own losses and scores.",
                    value->subject(), own.task),
        fmt::format("Remove it. 'loss-weights' can weigh {}.", join(own.losses)));
  }
  return {own, settings.find("loss-weights")};
}

Objective chosen_objective(const Config& settings, const Model& model) {
  return {
      model,
      require(settings, "loss",
              "Choose sparse_categorical_crossentropy for classes, binary_crossentropy for yes or "
              "no, or mean_squared_error for quantities."),
      settings.find("loss-weights"), settings.find("metrics")};
}

}  // namespace

void read_objective(const Config& settings, Command command, Job& job) {
  const std::optional<OwnObjective>& own = job.model.own_objective();
  job.objective = own ? own_objective(settings, *own) : chosen_objective(settings, job.model);
  if (command != command_train) return;
  if (!own && !job.start.continues_a_run) {
    require_stated_logits(settings.at("loss"), job.model);
  }
  if (const Config* weights = settings.find("class-weight")) read_class_weights(*weights, job);
}

std::vector<TargetNeeds> read_trained_needs(const Config& settings, const Model& model) {
  const Config* loss = settings.find("loss");
  if (!loss || model.own_objective()) return {};
  try {
    return Objective(model, *loss, nullptr, nullptr).target_needs();
  } catch (const InputError&) {
    return {};  // A model can predict without it, and may have been changed since.
  }
}

void record_objective(Config& settings) {
  const Config* metrics = settings.find("metrics");
  if (metrics && metrics->is_map()) return;
  const bool is_by_output = metrics && std::ranges::any_of(metrics->items, &Config::is_list);
  if (!is_by_output) {
    settings.set("metrics", Config::list(metric_entries(metrics ? *metrics : Config{})));
  }
}

}  // namespace trainer
