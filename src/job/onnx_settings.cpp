#include <fnmatch.h>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "interop/onnx/import/model.h"
#include "interop/weight_files.h"
#include "job/logits.h"
#include "job/model_files.h"
#include "job/resume.h"
#include "job/setting_values.h"
#include "model/edits.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

using onnx::importing::DoubtfulLayer;

/// Whether the job says what becomes of the layer.
bool is_settled(const DoubtfulLayer& layer, const Config& settings) {
  const Config* replaced = settings.find("replace");
  if (replaced && replaced->find(layer.name)) return true;
  const Config* patterns = settings.find("freeze");
  return patterns && std::ranges::any_of(patterns->names(), [&](const std::string& given) {
           const std::string pattern = given.substr(given.starts_with('!') ? 1 : 0);
           return pattern == layer.type || fnmatch(pattern.c_str(), layer.name.c_str(), 0) == 0;
         });
}

/// The job's own line, with these layers added.
std::string freeze_line(const Config& settings, const Names& layers, const std::string& mark) {
  const Config* given = settings.find("freeze");
  Names patterns = given ? given->names() : Names{};
  for (const std::string& layer : layers) patterns.push_back(mark + layer);
  return "freeze: ['" + join(patterns, "', '") + "']";
}

void refuse_obstacles(const std::vector<DoubtfulLayer>& doubts, const Config& settings,
                      const Path& file) {
  Names layers;
  std::string first;
  for (const DoubtfulLayer& layer : doubts) {
    if (layer.obstacle.empty()) continue;
    if (layers.empty()) first = layer.obstacle;
    layers.push_back(layer.name);
  }
  if (layers.empty()) return;
  throw InputError(
      fmt::format("{}: the layer {} {}{}.", file.string(), in_quotes(layers[0]), first,
                  layers.size() == 1 ? "" : fmt::format(", like {} more", layers.size() - 1)),
      fmt::format("Export the model without folding, if it is folded. Or say in the job file what "
                  "you want.\nTo keep those weights fixed:\n{}\nTo train them as they stand:\n{}",
                  freeze_line(settings, layers, ""), freeze_line(settings, layers, "!")));
}

void note_guesses(const std::vector<DoubtfulLayer>& doubts, Command command, Log& log) {
  constexpr std::size_t kMostNamed = 20;
  for (const bool trains : {true, false}) {
    Names layers;
    std::string example;
    for (const DoubtfulLayer& layer : doubts) {
      if (layer.trains != trains || !layer.obstacle.empty()) continue;
      if (layers.empty()) example = layer.name;
      layers.push_back(layer.array == layer.name ? layer.name
                                                 : fmt::format("{} ({})", layer.name, layer.array));
    }
    if (layers.empty()) continue;
    std::string rest;
    if (command != command_plan && layers.size() > kMostNamed) {
      rest = fmt::format(", and {} more that 'trainer plan' lists", layers.size() - kMostNamed);
      layers.resize(kMostNamed);
    }
    log.note(fmt::format(
        "the file does not tell parameters from buffers. These are taken for {}: {}{}. To {} one, "
        "write freeze: ['{}{}'].",
        trains ? "parameters, and train" : "buffers, and stay fixed", join(layers), rest,
        trains ? "fix" : "train", trains ? "" : "!", example));
  }
}

/// A run whose model has no record of its arrays has other layers for its bare parameters than an
/// import now gives, and goes on with those. They hold the job's edits already.
bool keep_earlier_import(Config& settings, const Path& file) {
  const Path last = resumed_checkpoint(settings);
  if (last.empty() || !is_checkpoint(last) || !settings.find("loss")) return false;
  const Config saved = CheckpointFile(last).job();
  std::error_code missing;
  if (saved.at("model").find("state_dict") ||
      !std::filesystem::equivalent(path_of(saved, "weights"), file, missing)) {
    return false;
  }
  for (const char* key : {"replace", "freeze", "learning-rate-factors", "input-shape"}) {
    settings.set(key, {});
  }
  for (const char* key : {"model", "weights", "new-layers"}) {
    if (const Config* value = saved.find(key)) settings.set(key, *value);
  }
  return true;
}

}  // namespace

void take_from_onnx(Config& settings, const Path& file, Command command, Log& log) {
  if (keep_earlier_import(settings, file)) return fit_loss_to_logits(settings, log);
  const Config* shapes = settings.find("input-shape");
  auto imported = onnx::importing::import_model(
      file, [&](const std::string& /*layer*/, std::size_t input, std::size_t count) {
        return shapes ? std::optional(read_shape(shapes_by_input(*shapes, count)[input]))
                      : std::nullopt;
      });
  for (const std::string& note : imported.notes) log.note(note);
  if (command == command_train || command == command_plan) {
    std::erase_if(imported.doubts,
                  [&](const DoubtfulLayer& layer) { return is_settled(layer, settings); });
    if (command == command_train) refuse_obstacles(imported.doubts, settings, file);
    note_guesses(imported.doubts, command, log);
    for (const std::string& note : imported.training_notes) log.note(note);
  }
  settings.set("input-shape", {});
  settings.set("model", imported.definition);
  if (!settings.find("weights")) settings.set("weights", Config::scalar(file.string()));
  if (settings.find("loss")) fit_loss_to_logits(settings, log);
}

}  // namespace trainer
