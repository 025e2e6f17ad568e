#include "cli/keras_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/job_reader.h"
#include "keras/import/compilation.h"
#include "model/objective/metric.h"

namespace trainer {
namespace {

std::string quoted_list(Names names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (std::string& name : names) name = in_quotes(name);
  return join(names);
}

Model edited_model(Config settings) {
  edit_model(settings);
  return Model(settings.at("model"));
}

/// A metric changes nothing in training, so one that trainer lacks is no reason to refuse a file.
void drop_unknown_metrics(Config& settings, Log& log) {
  const Model model = edited_model(settings);
  Config metrics = settings.at("metrics");
  for (std::size_t k = 0; k < model.outputs().size(); ++k) {
    Config& list = model.outputs().size() == 1 ? metrics : metrics.items.at(k);
    std::erase_if(list.items, [&](const Config& metric) {
      try {
        Metric::parse(metric, model.outputs()[k]);
        return false;
      } catch (const InputError& error) {
        log.note(std::string("a metric is left out. ") + error.what());
        return true;
      }
    });
  }
  settings.set("metrics", metrics);
}

/// Whatever is wrong with the layers is said in the same message.
[[noreturn]] void refuse_custom_loss(const Config& settings, const Path& file, const Names& names) {
  const std::string cause =
      fmt::format("--loss is missing. {} was compiled with {}, whose code is not in the file.",
                  file.string(), quoted_list(names));
  const std::string remedy =
      "Name one of Keras's losses, or write its formula in the job file:\n"
      "loss: {Expression: {formula: \"mean(square(y_true - y_pred), axis=-1)\"}}";
  try {
    edited_model(settings);
  } catch (const InputError& layers) {
    throw InputError(layers.what(), layers.remedy() + "\n" + cause + "\n" + remedy);
  }
  throw InputError(cause, remedy);
}

void take_compilation(Config& settings, const keras::KerasFile& file,
                      const keras::Compilation& compiled, Command command, Log& log) {
  const auto is_open = [&](const char* key) {
    return find_option(key, command) && !settings.find(key);
  };
  const auto take = [&](const char* key) {
    const Config* value = compiled.settings.find(key);
    if (!value || !is_open(key)) return false;
    settings.set(key, *value);
    return true;
  };
  if (is_open("loss") && command != command_plan && !compiled.custom_losses.empty()) {
    refuse_custom_loss(settings, file.path, compiled.custom_losses);
  }
  if (is_open("metrics") && !compiled.custom_metrics.empty()) {
    log.note(fmt::format("the metric {} is left out: its code is not in {}.",
                         quoted_list(compiled.custom_metrics), file.path.string()));
  }
  // Even where nothing is scored, the loss tells what the outputs are.
  if (const Config* loss = compiled.settings.find("loss"); loss && !settings.find("loss")) {
    settings.set("loss", *loss);
  }
  take("loss-weights");
  if (take("metrics")) drop_unknown_metrics(settings, log);
  const bool has_own_weights = file.has_weights() && !settings.find("weights");
  if (take("optimizer") && has_own_weights && is_open("saved-optimizer")) {
    settings.set("saved-optimizer", Config::scalar("true"));
  }
}

}  // namespace

void take_from_keras(Config& settings, const keras::KerasFile& file, Command command, Log& log) {
  const keras::ImportedModel model = keras::import_model(file);
  settings.set("model", model.definition);
  keras::Origin origin = model.origin;
  if (const Config* given = settings.find("keras")) {
    origin.version = keras::Origin::from_config(given).version;
  }
  settings.set("keras", origin.to_config());
  take_compilation(settings, file, keras::import_compilation(file, model), command, log);
  if (file.has_weights() && !settings.find("weights")) {
    settings.set("weights", Config::scalar(file.path.string()));
  }
  if (model.uses_mixed_precision && find_option("precision", command) &&
      !settings.find("precision")) {
    log.note("the model was saved with mixed precision. For that, pass --precision fp16 or bf16.");
  }
}

}  // namespace trainer
