#include <fmt/format.h>

#include <algorithm>

#include "formats/checkpoint.h"
#include "interop/keras/import/compilation.h"
#include "interop/keras/import/departures.h"
#include "interop/keras/json.h"
#include "interop/weight_files.h"
#include "job/job_reader.h"
#include "job/model_files.h"
#include "job/resume.h"
#include "job/setting_values.h"
#include "objective/metric.h"

namespace trainer {
namespace {

std::string quoted_list(Names names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (std::string& name : names) name = in_quotes(name);
  return join(names);
}

Model edited_model(Config settings) { return Model(edit_model(settings).description); }

/// A metric changes nothing in training, so one that trainer lacks is no reason to refuse a file.
void drop_unknown_metrics(Config& settings, const Model& model, Log& log) {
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
[[noreturn]] void refuse_custom_loss(const Config& settings, const Path& file,
                                     const keras::Compilation& compiled) {
  const std::string cause = fmt::format(
      "--loss is missing. {} {}.", file.string(),
      compiled.custom_losses.empty() ? compiled.obstacle
                                     : "was compiled with " + quoted_list(compiled.custom_losses) +
                                           ", whose code is not in the file");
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

/// Returns the settings that the file has supplied.
Names take_compilation(Config& settings, const keras::KerasFile& file,
                       const keras::Compilation& compiled, Command command, Log& log) {
  const auto is_open = [&](const std::string& key) {
    return find_option(key, command) && !settings.find(key);
  };
  const bool is_in_doubt = !compiled.custom_losses.empty() || !compiled.obstacle.empty();
  if (is_open("loss") && command != command_plan && is_in_doubt) {
    refuse_custom_loss(settings, file.path, compiled);
  }
  if (is_open("metrics") && !compiled.custom_metrics.empty()) {
    log.note(fmt::format("the metric {} is left out: its code is not in {}.",
                         quoted_list(compiled.custom_metrics), file.path.string()));
  }
  Names taken;
  for (const Config& value : compiled.settings.items) {
    // Even where nothing is scored, the loss tells what the outputs are.
    if (value.key == "loss" ? !settings.find("loss") : is_open(value.key)) {
      settings.set(taken.emplace_back(value.key), value);
    }
  }
  const bool has_own_weights = file.has_weights() && !settings.find("weights");
  if (is_among("optimizer", taken) && has_own_weights && is_open("saved-optimizer")) {
    settings.set("saved-optimizer", Config::scalar("true"));
  }
  return taken;
}

/// `keras` says which version has saved a file that leaves it open.
keras::KerasFile with_stated_version(keras::KerasFile file, const Config* setting) {
  if (!setting || file.version.earliest.empty()) return file;
  const keras::Version stated = keras::Origin::from_config(setting).version;
  if (stated.major == file.version.major) file.version = stated;
  return file;
}

void require_known_formulas(const keras::ImportedModel& model, const keras::KerasFile& file,
                            Command command) {
  const bool only_predicts = command == command_predict || command == command_export;
  for (const keras::OpenFormula& open : model.open_formulas) {
    if (command == command_plan || (only_predicts && !open.changes_predictions)) continue;
    throw InputError(
        fmt::format("{} does not say which version of Keras saved it, and they compute layer {} "
                    "in different ways.",
                    file.path.string(), in_quotes(open.layer)),
        file.version.major == 3 ? "Pass what keras.__version__ said there, such as --keras 3.15.1."
                                : "Pass --keras 2.2.4-tf1.15 for TensorFlow 1.15, or --keras "
                                  "2.2.4-tf1.14 for an earlier one.");
  }
}

/// A run goes on with what it first read from the file, even where today's reading has other
/// formulas.
void keep_first_reading(Config& settings, const Names& taken, const Path& file) {
  const Path last = resumed_checkpoint(settings);
  if (last.empty() || !is_checkpoint(last)) return;
  const Config saved = CheckpointFile(last).job();
  const auto is_formula = [](const Config& value) {
    return keras::is_formula_argument(value.key) || value.key.ends_with("_regularizer") ||
           value.key == "training";
  };
  const auto without_formulas = [&](Config model) {
    keras::erase_everywhere(model, is_formula);
    return model;
  };
  Config edited = settings;
  edit_model(edited);
  std::error_code missing;
  const Path first = path_of(saved, "weights");
  if ((first != file && !std::filesystem::equivalent(first, file, missing)) ||
      !same_model(without_formulas(edited.at("model")), without_formulas(saved.at("model")))) {
    return;
  }
  // What the job itself sets may have changed, and resuming is to refuse that.
  if (const Config* own = settings.find("replace"); !own || !keras::holds(*own, is_formula)) {
    settings = edited;
    for (const char* key : {"model", "new-layers"}) {
      if (const Config* value = saved.find(key)) settings.set(key, *value);
    }
  }
  for (const std::string& key : taken) {
    settings.set(key, saved.find(key) ? saved.at(key) : Config{});
  }
}

}  // namespace

void take_from_keras(Config& settings, const keras::KerasFile& opened, Command command, Log& log) {
  const keras::KerasFile file = with_stated_version(opened, settings.find("keras"));
  const keras::ImportedModel imported = keras::import_model(file);
  require_known_formulas(imported, file, command);
  settings.set("model", imported.description.to_config());
  keras::Origin origin = imported.origin;
  if (const Config* given = settings.find("keras")) {
    origin.version = keras::Origin::from_config(given).version;
  }
  settings.set("keras", origin.to_config());
  const Names taken =
      take_compilation(settings, file, keras::import_compilation(file, imported), command, log);

  const Model model = edited_model(settings);
  if (is_among("metrics", taken)) {
    if (const Config* loss = settings.find("loss")) {
      Config metrics = settings.at("metrics");
      keras::fit_metrics_to_losses(metrics, *loss, model, file.version);
      settings.set("metrics", metrics);
    }
    drop_unknown_metrics(settings, model, log);
  }
  const Config scored = find_option("loss", command) ? settings : Config::map();
  const keras::Use use{command == command_train, file.model.find("traced") != nullptr};
  for (const std::string& line : keras::departures(model, scored, file.version, use)) {
    log.note(line);
  }
  if (file.has_weights() && !settings.find("weights")) {
    settings.set("weights", Config::scalar(file.path.string()));
  }
  keep_first_reading(settings, taken, path_of(settings, "weights"));
  if (imported.uses_mixed_precision && find_option("precision", command) &&
      !settings.find("precision")) {
    log.note("the model was saved with mixed precision. For that, pass --precision fp16 or bf16.");
  }
}

}  // namespace trainer
