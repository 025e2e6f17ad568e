#include "interop/keras/import/departures.h"

#include <fmt/format.h>

#include <algorithm>

#include "interop/keras/json.h"
#include "interop/keras/versions.h"
#include "model/layers/registry.h"
#include "objective/by_output.h"
#include "objective/loss_term.h"

namespace trainer::keras {
namespace {

/// Keeps the first line of each kind.
class DepartureList {
 public:
  DepartureList(const Model& model, const Version& version, Use use)
      : model_(model), version_(version), use_(use) {}

  const Names& lines() const { return lines_; }

  void check_layers() {
    for (const auto& found : all_layers(model_.description())) check_call(found.path, *found.layer);
    for (const LayerShapes& call : model_.describe()) {
      if (has(version_, Behaviour::initial_state_hides_mask) && call.is_masked &&
          call.inputs.size() > 1 && traits_of_layer(call.type).is_recurrent) {
        add("layer " + in_quotes(call.path) + " skips masked steps",
            "loses the mask where there is an initial_state");
      }
    }
    if (use_.trains &&
        std::ranges::count(model_.variables(), Variable::Role::statistic, &Variable::role) > 0 &&
        has(version_, Behaviour::restarts_moving_statistics)) {
      add("batch norm goes on from the file's moving statistics",
          "forgets them in the first step after loading");
    }
  }

  void check_output(const ModelOutput& output, const std::vector<Config>& losses,
                    const std::vector<Config>& metrics) {
    bool is_logits = false;
    for (const Config& config : losses) {
      Arguments arguments(config, "loss");
      const std::optional<LossTerm> term = LossTerm::read(arguments, output);
      if (!term || !term->is_crossentropy()) continue;
      is_logits |= term->from_logits;
      const bool is_binary = term->fused == LossKind::binary_crossentropy;
      if (output.gives_probabilities && is_binary != output.ends_in_sigmoid &&
          has(version_, Behaviour::takes_logits_of_any_activation)) {
        add(fmt::format("{} scores the model's {}", term->name, is_binary ? "softmax" : "sigmoid"),
            fmt::format("puts a {} in its place on TensorFlow", is_binary ? "sigmoid" : "softmax"));
      }
    }
    for (const Config& config : metrics) {
      Arguments metric(config, "metric");
      if ((metric.is("MeanIoU") || metric.is("IoU")) && metric.boolean("sparse_y_pred", true)) {
        add(metric.name() + " takes the likeliest class", "rounds the outputs down");
      }
      const bool is_accuracy = metric.is("accuracy") || metric.is("acc") ||
                               (metric.is("binary_accuracy") && !metric.find("threshold"));
      if (is_accuracy && is_logits && !output.gives_probabilities && channels_of(output) == 1) {
        add("accuracy takes a logit above 0 for class 1", "asks for one above 0.5");
      }
    }
  }

 private:
  void check_call(const std::string& path, const LayerDescription& layer) {
    const Config* training = layer.settings.find("training");
    if (!training || use_.is_traced || !has(version_, Behaviour::overrules_training_argument)) {
      return;
    }
    if (training->boolean()) {
      add("layer " + in_quotes(path) +
              " stays in training mode, as it is called with training=True",
          "overrules that in predict and evaluate");
    } else if (use_.trains && (behaves_otherwise_in_training(layer) ||
                               layer.nested.any_layer(behaves_otherwise_in_training))) {
      add("layer " + in_quotes(path) +
              " stays in inference mode, as it is called with training=False",
          "overrules that in fit");
    }
  }

  static bool behaves_otherwise_in_training(const LayerDescription& layer) {
    if (is_batch_norm(layer)) return !layer.is_frozen();
    return layer.type.find("Dropout") != std::string::npos || layer.type == "GaussianNoise" ||
           holds(layer.settings, [](const Config& value) {
             return value.key.ends_with("dropout") && parse_number(value.text).value_or(0) > 0;
           });
  }

  void add(const std::string& ours, const std::string& theirs) {
    if (is_among(theirs, said_)) return;
    said_.push_back(theirs);
    lines_.push_back(
        fmt::format("{}. Keras {} {}, so its results differ.", ours, version_.text, theirs));
  }

  const Model& model_;
  const Version& version_;
  Use use_;
  Names said_, lines_;
};

}  // namespace

Names departures(const Model& model, const Config& settings, const Version& version, Use use) {
  DepartureList list(model, version, use);
  list.check_layers();
  if (const Config* loss = settings.find("loss")) {
    const PerOutput losses = losses_by_output(*loss, model.outputs());
    const PerOutput metrics = metrics_by_output(settings.find("metrics"), model.outputs());
    for (std::size_t k = 0; k < losses.size(); ++k) {
      list.check_output(model.outputs()[k], losses[k], metrics[k]);
    }
  }
  return list.lines();
}

}  // namespace trainer::keras
