#include "job/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "formats/onnx.h"
#include "formats/safetensors.h"
#include "formats/yaml.h"
#include "interop/saved_settings.h"
#include "job/logits.h"
#include "job/model_files.h"
#include "job/networks/sources.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "model/backbones.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

Path resolve_path(const std::string& written, const Path& folder) {
  const auto home = environment("HOME");
  if (home && written.starts_with("~/")) return Path(*home) / written.substr(2);
  // Windows's separator, unless a file really has that name.
  std::error_code missing;
  std::string forward = written;
  std::ranges::replace(forward, '\\', '/');
  return folder / (fs::exists(folder / written, missing) ? written : forward);
}

/// A backbone's weights lie relative to the file that names them.
void resolve_weights(Config& layers, const Path& file) {
  change_weight_paths(layers, [&](const std::string& written) {
    return resolve_path(written, file.parent_path());
  });
}

void resolve_networks(Config& networks, const Path& file) {
  networks = spelt_out(networks);
  for (Config& network : networks.items) {
    for (Config& setting : network.items) {
      if (setting.key == "model" || setting.key == "replace") resolve_weights(setting, file);
      if ((setting.key == "model" || setting.key == "weights") && setting.is_scalar()) {
        setting.text = resolve_path(setting.text, file.parent_path()).string();
      }
    }
  }
}

Config read_job_file(const Path& path) {
  Config job = read_yaml(path);
  if (!job.is_map()) {
    throw InputError(fmt::format("{} {}.", path.string(),
                                 job.is_null() ? "is empty" : "does not hold 'key: value' lines"),
                     job.is_list() ? "If it lists layers, pass it as --model."
                                   : "See docs/job-file.md for what a job file holds.");
  }
  const Names known = option_names(command_train);
  for (Config& setting : job.items) {
    const Option* option = find_option(setting.key, command_train);
    if (!option) {
      throw InputError(fmt::format("{}: unknown key {}.", setting.origin, in_quotes(setting.key)),
                       nearest(setting.key, known) ? suggest(setting.key, known)
                                                   : "The keys are the flags of 'trainer --help'.");
    }
    if (setting.key == "model" || setting.key == "replace") resolve_weights(setting, path);
    if (setting.key == "networks") resolve_networks(setting, path);
    if (option->kind == Option::Kind::path && setting.is_scalar()) {
      setting.text = resolve_path(setting.string(), path.parent_path()).string();
    }
  }
  return job;
}

/// A flag also wins over the file's other way of saying the same.
void apply_flags(Config& settings, const Config& flags) {
  using Rivals = std::pair<const char*, const char*>;
  for (const Rivals& rivals : {Rivals{"validation", "validation-split"},
                               {"validation", "fold"},
                               {"fold", "validation-split"},
                               {"resume", "overwrite"}}) {
    if (flags.find(rivals.first)) settings.set(rivals.second, {});
    if (flags.find(rivals.second)) settings.set(rivals.first, {});
  }
  if (const Config* device = flags.find("device"); device && device->text == "cpu") {
    settings.set("gpus", {});
  }
  const Config* optimizer = flags.find("optimizer");
  if (optimizer || flags.find("weights")) settings.set("saved-optimizer", {});
  if (optimizer && !optimizer->items.empty() && optimizer->items[0].find("learning_rate")) {
    settings.set("learning-rate", {});
  }
  for (const Config& flag : flags.items) settings.set(flag.key, flag);
}

void take_defaults(Config& settings, const Config& saved, Command command) {
  Names keys{"metrics", "keras", "deep-supervision"};
  if (!settings.find("loss")) keys.emplace_back("loss-weights");
  if (!settings.find("optimizer")) keys.insert(keys.end(), {"optimizer", "learning-rate"});
  std::erase_if(keys, [&](const std::string& key) { return !find_option(key, command); });
  keys.emplace_back("loss");  // Even where nothing is scored, it tells what the outputs are.
  take_missing(settings, saved, keys);
  take_data_defaults(settings, saved, command);
  if (command == command_export && !settings.find("saved-settings")) {
    settings.set("saved-settings", saved);
  }
}

void take_from_model(Config& settings, const Config& saved, Command command, Log& log) {
  const Config* loss = saved.find("loss");
  if (loss && takes_logits(*loss) && settings.find("loss")) fit_loss_to_logits(settings, log);
  take_defaults(settings, saved, command);
}

/// The job file or the weights may well repeat the scaling that the model now does itself.
void drop_built_in_scaling(Config& settings, const Config& saved, const Path& path) {
  const auto statistics_of = [](const Config& of) {
    std::vector<float> all;
    for (const Description& input : Descriptions::from_config(of.find("preprocessing")).inputs) {
      all.insert(all.end(), input.mean.begin(), input.mean.end());
    }
    return all;
  };
  if (const auto given = statistics_of(settings); !given.empty() && given != statistics_of(saved)) {
    throw InputError(
        path.string() + " has other statistics built in than the weights were trained with.",
        "Pass the weights' own checkpoint as --model.");
  }
  const Config* built_in = saved.find("rescale");
  const Config* given = settings.find("rescale");
  if (built_in && given && std::abs(given->number() / built_in->number() - 1) < 0.01) {
    settings.set("rescale", {});
  }
  for (const char* key : {"standardize", "mean", "deviation"}) {
    if (saved.find(key)) settings.set(key, {});
  }
  for (const char* key : {"preprocessing", "saved-settings"}) settings.set(key, {});
}

/// After the layers of a Keras or ONNX file, which trainer may have written.
void take_from_export(Config& settings, const Path& path, Command command, Log& log) {
  Config saved = saved_settings(path);
  if (saved.is_null()) return;
  if (is_on(saved, "with-preprocessing")) {
    drop_built_in_scaling(settings, saved, path);
    saved = without_built_in_scaling(std::move(saved));
  }
  take_from_model(settings, saved, command, log);
}

void take_from_checkpoint(Config& settings, const Path& path, Command command, Log& log) {
  Config saved = CheckpointFile(path).job();
  if (saved.find("networks")) {
    const std::string name = chosen_network(settings, saved, path);
    settings.set("network", {});
    if (settings.find("samples") && !settings.find("weights")) {
      settings.set("networks", networks_in(saved, path));
      settings.set("network", Config::scalar(name));
      return take_missing(settings, saved, {"phases", "preview", "preprocessing", "input-shape"});
    }
    saved = job_of_network(saved, name, path, log);
  }
  settings.set("model", with_weights_in(saved.at("model"), path));
  if (!settings.find("weights")) settings.set("weights", Config::scalar(path.string()));
  take_from_model(settings, saved, command, log);
}

/// Replaces a model's path by its layers.
void load_model(Config& settings, Command command, Log& log) {
  const Config* model = settings.find("model");
  if (!model || !model->is_scalar()) return;
  const Path path = model->string();
  if (std::error_code missing; fs::exists(path / "best.h5", missing)) {
    throw InputError(path.string() + " is a run's folder, not a model.",
                     "Pass " + (path / "best.h5").string() + ".");
  }
  if (fs::is_regular_file(path) && SafetensorsFile::has_signature(File::open(path))) {
    throw InputError(path.string() + " holds weights, but no model.",
                     "Pass it as --weights. For timm's, see docs/fine-tuning.md.");
  }
  if (onnx::is_onnx(path)) {
    take_from_onnx(settings, path, command, log);
    return take_from_export(settings, path, command, log);
  }
  if (const auto file = keras::KerasFile::open(path)) {
    take_from_keras(settings, *file, command, log);
    return take_from_export(settings, path, command, log);
  }
  if (Hdf5File::has_signature(File::open(path))) {
    return take_from_checkpoint(settings, path, command, log);
  }
  // The layers alone, or a job file that holds them.
  Config file = read_yaml(path);
  resolve_weights(file, path);
  const Config* layers = file.is_map() ? file.find("model") : &file;
  if (file.find("layers")) layers = &file;
  if (!layers || (!layers->is_list() && !layers->find("layers"))) {
    throw InputError(path.string() + " holds no list of layers.",
                     "Give a Keras or ONNX model, a checkpoint, or a YAML file with a line like '- "
                     "Dense: {units: 10}' "
                     "for each layer.");
  }
  settings.set("model", *layers);
}

void refuse_idle_network(const Config& settings) {
  if (const Config* name = settings.find("network"); name && !settings.find("networks")) {
    throw InputError(
        name->subject() + " is given, but the model is no checkpoint with several networks.",
        "Leave it out.");
  }
}

/// Loads each as the model of a job of its own. Returns their files.
std::vector<Config> load_networks(Config& settings, Command command, Log& log) {
  std::vector<Config> files;
  Config networks = spelt_out(settings.at("networks"));
  for (Config& network : networks.items) {
    files.push_back(network.at("model"));
    // The phases bring the losses, so one that the file was compiled with is no obstacle.
    network.set("loss", Config::scalar("mean_squared_error"));
    load_model(network, command, log);
    refuse_idle_network(network);
    if (const Config* weights = network.find("weights")) {
      network.set("weights",
                  Config::scalar(fs::absolute(weights->string()).lexically_normal().string()));
      files.push_back(network.at("weights"));
    }
    const Config* rescale = network.find("rescale");
    if (rescale && rescale->number() == 1) network.set("rescale", {});
    for (const char* key : {"rescale", "standardize", "mean", "deviation"}) {
      if (network.find(key) && settings.find(key) &&
          to_yaml(network.at(key)) != to_yaml(settings.at(key))) {
        log.note(fmt::format("{} was trained with another '{}' than this job has.",
                             in_quotes(network.key), key));
      }
      take_missing(settings, network, {key});
    }
    std::erase_if(network.items,
                  [](const Config& entry) { return !is_among(entry.key, network_keys()); });
  }
  settings.set("networks", networks);
  return files;
}

/// Loads each further model as the model of a job of its own, and adds it to `files`.
void load_ensemble(Config& settings, Command command, Config& files, Log& log) {
  constexpr std::size_t kMostModels = 32;
  const Config given = settings.at("ensemble");
  if (settings.find("weights") || settings.find("samples")) {
    throw InputError("several models are averaged with their own weights, and on data.",
                     "Leave out --weights and --samples.");
  }
  const Names paths = given.names();
  if (paths.size() >= kMostModels) {
    given.refuse(fmt::format("at most {} models in all", kMostModels));
  }
  settings.set("ensemble", {});
  Config members = Config::list();
  for (const std::string& path : paths) {
    Config& member = members.items.emplace_back(settings);
    member.set("model", files.items.emplace_back(Config::scalar(path)));
    load_model(member, command, log);
  }
  settings.set("ensemble", members);
}

}  // namespace

Config with_weights_in(Config model, const Path& file) {
  if (const Config* saved = model.find("state_dict"); saved && saved->find("file")) {
    Config state_dict = *saved;
    state_dict.set("file", Config::scalar(fs::absolute(file).string()));
    model.set("state_dict", state_dict);
  }
  return model;
}

std::optional<Path> find_job_file(const GivenSettings& line) {
  if (!line.job_file.empty()) return line.job_file;
  if ((line.command & kTrain) == 0 || line.flags.find("model") || line.flags.find("networks")) {
    return std::nullopt;
  }
  if (fs::exists("trainer.yaml")) return "trainer.yaml";
  const Config* out = line.flags.find("out");
  if (out && line.flags.find("resume") && fs::exists(Path(out->text) / "job.yaml")) {
    return Path(out->text) / "job.yaml";
  }
  return std::nullopt;
}

Config gather_settings(const GivenSettings& line, Log& log) {
  const std::optional<Path> job_file = find_job_file(line);
  Config settings = job_file ? read_job_file(*job_file) : Config::map();
  apply_flags(settings, line.flags);
  // Trained weights are only right for inputs that are prepared as they were in training.
  const Config* weights = settings.find("weights");
  if (weights && (line.command & kTrain) == 0) {
    const Config saved = saved_settings(weights->string());
    if (saved.find("networks")) {
      throw InputError(weights->text + " holds several networks.",
                       "Pass it as --model, with --network.");
    }
    if (!saved.is_null()) take_defaults(settings, saved, line.command);
  }
  Config files = Config::list();
  if (job_file) files.items.push_back(Config::scalar(job_file->string()));
  if (const Config* model = settings.find("model")) files.items.push_back(*model);
  if (settings.find("networks")) {
    std::ranges::copy(load_networks(settings, line.command, log), std::back_inserter(files.items));
  } else {
    if (settings.find("ensemble")) load_ensemble(settings, line.command, files, log);
    load_model(settings, line.command, log);
  }
  refuse_idle_network(settings);
  std::erase_if(files.items, [](const Config& file) { return !file.is_scalar(); });
  settings.set("settings-files", files);
  return settings;
}

OutputSettings read_output(const Config& settings) {
  std::vector<Path> files;
  for (const char* key : {"settings-files", "weights", "state-dict", "data", "validation"}) {
    if (!settings.find(key)) continue;
    for (const Config& path : settings.at(key).elements()) files.emplace_back(path.text);
  }
  for (const char* key : {"model", "replace"}) {
    if (!settings.find(key)) continue;
    Config layers = settings.at(key);
    change_weight_paths(layers, [&](const std::string& file) { return files.emplace_back(file); });
  }
  return {path_of(settings, "out"), is_on(settings, "overwrite"), files};
}

std::string named_run_folder(const GivenSettings& line) {
  if (const Config* out = line.flags.find("out")) return out->string();
  const std::optional<Path> job_file = find_job_file(line);
  return job_file ? path_of(read_job_file(*job_file), "out").string() : "";
}

}  // namespace trainer
