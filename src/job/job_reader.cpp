#include "job/job_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "interop/first_weights.h"
#include "interop/keras/json.h"
#include "interop/keras/origin.h"
#include "job/networks/reader.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "job/settings.h"
#include "model/backbones.h"
#include "model/edits.h"

namespace trainer {
namespace {

Config with_defaults(Config settings) {
  const auto fall_back = [&](const char* key, const char* value) {
    if (!settings.find(key)) settings.set(key, Config::scalar(value));
  };
  fall_back("batch-size", "32");
  fall_back("rescale", "1");
  fall_back("optimizer", "adam");
  fall_back("seed", "0");
  fall_back("split", "random");
  fall_back("validation-split", "0");
  fall_back("device", "auto");
  if (!settings.find("networks")) move_schedule(settings);
  if (!settings.find("max-steps")) fall_back("epochs", "1");
  return settings;
}

CheckpointInterval read_interval(const Config& value) {
  if (parse_integer(value.text)) return {.steps = value.integer(1)};
  if (const auto seconds = parse_duration(value.text)) return {.seconds = *seconds};
  value.refuse("a number of steps, or a time such as 30s, 10m or 2h");
}

ParameterGroup read_trained(const Config& settings, const Model& model) {
  const Optimizer optimizer = read_optimizer(settings);
  optimizer.check_patterns(model.variables());
  const Config* groups = settings.find("parameter-groups");
  ParameterGroup trained = groups ? read_parameter_groups(*groups, model, optimizer)
                                  : ParameterGroup::all_of(model, optimizer);
  if (trained.variables.empty()) {
    throw InputError(model.description().place + ": the model has nothing to train.",
                     "Add a layer with weights, or freeze fewer layers.");
  }
  return trained;
}

void read_training(const Config& settings, Job& job) {
  job.callbacks =
      read_callbacks(settings.find("callbacks"), monitored_columns(job), job.phases.size() > 1);
  if (const Config* ranks = settings.find("validate-on")) {
    job.loop.validates_on_all = ranks->choice({"rank0", "all"}) == 1;
  }
  if (const Config* type = settings.find("gradient-precision")) {
    job.gradient_type = type->choice({"fp32", "bf16"}) == 0 ? DataType::f32 : DataType::bf16;
  }
  if (const Config* epochs = settings.find("epochs")) job.loop.epochs = epochs->integer(1);
  if (const Config* steps = settings.find("max-steps")) job.loop.max_steps = steps->integer(1);
  if (const Config* every = settings.find("checkpoint-every")) {
    job.checkpoint_every = read_interval(*every);
  }
  keras::Origin::from_config(settings.find("keras"));  // Better refused now than after the run.
  job.loop.seed = static_cast<std::uint64_t>(settings.at("seed").integer(0, INT64_MAX));
  job.data.seed = job.loop.seed;
  job.loop.shuffle = !is_on(settings, "no-shuffle");
  job.loop.time_limit = duration_of(settings, "time-limit", job.loop.time_limit);
  job.traces = is_on(settings, "trace");
  job.profiles = is_on(settings, "profile");
  job.controller = path_of(settings, "controller");
  job.prints_events = is_on(settings, "json") || !job.controller.empty();
  if (!is_on(settings, "resume")) return;
  if (job.out.overwrite) {
    throw InputError("--resume and --overwrite contradict each other.", "Keep one of them.");
  }
  job.start.resumed_folder =
      require(settings, "out", "--resume needs the folder of the run, such as --out runs/001.")
          .string();
}

Path fixed_path(const Path& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

/// Pixels that are scaled twice still train, but waste what the backbone has learnt.
void require_raw_pixels(const Job& job) {
  // Another factor may well bring the pixels to 0 to 255. The data will show that.
  const bool is_for_bytes = job.data.rescale * 256 >= 1 && job.data.rescale * 127 <= 1;
  if (!is_for_bytes && !job.data.standardize) return;
  for (const Backbone& backbone : backbones_of(job.model.description())) {
    if (!backbone.takes_raw_pixels) continue;
    refuse_second_scaling(backbone, job.data.standardize ? "'standardize'" : "'rescale'");
  }
}

bool is_all_pretrained(const Model& model) {
  const std::vector<Backbone> backbones = backbones_of(model.description());
  return !backbones.empty() &&
         std::ranges::all_of(model.variables(), [&](const Variable& variable) {
           return std::ranges::any_of(backbones, [&](const Backbone& backbone) {
             return !backbone.weights.empty() && variable.path.starts_with(backbone.path + "/");
           });
         });
}

/// Fit to run again from any folder. Where a run is written is not part of it, nor the time that
/// one launch was given.
Config resolved(Config settings, const Job& job) {
  if (job.networks.empty()) {
    settings.set("learning-rate", Config::exact(job.groups[0].optimizer.learning_rate));
    record_objective(settings);
  }
  if ((!job.start.weights.empty() || has_pretrained_backbone(job.model)) &&
      !job.start.new_layers.empty()) {
    settings.set("new-layers", keras::list_of(job.start.new_layers));
  }
  settings.set("no-shuffle", Config::scalar(job.loop.shuffle ? "false" : "true"));
  for (const char* key : {"out", "resume", "overwrite", "time-limit", "json", "controller"}) {
    settings.set(key, {});
  }

  Config ordered = Config::map();
  for (const Option& option : options()) {
    const Config* value = settings.find(option.name);
    if (!value) continue;
    const bool is_path = option.kind == Option::Kind::path && value->is_scalar();
    ordered.set(value->key, is_path ? Config::scalar(fixed_path(value->text).string()) : *value);
  }
  return ordered;
}

}  // namespace

EditedModel edit_model(Config& settings) {
  const auto with_fixed_paths = [](Config layers) {
    change_weight_paths(layers, fixed_path);
    return layers;
  };
  ModelDescription model = ModelDescription::read(with_fixed_paths(
      require(settings, "model", "Give a job file, or a model: see 'trainer --help'.")));
  Names replaced;
  if (const Config* layers = settings.find("replace")) {
    replaced = replace_layers(model, with_fixed_paths(*layers));
  }
  if (const Config* layers = settings.find("new-layers")) {
    std::ranges::copy(layers->names(), std::back_inserter(replaced));
  }
  expand_backbones(model);
  if (const Config* shapes = settings.find("input-shape")) set_input_shapes(model, *shapes);
  if (is_on(settings, "deterministic")) switch_noise_off(model);
  try {
    if (const Config* patterns = settings.find("freeze")) freeze_layers(model, *patterns);
    if (const Config* rates = settings.find("learning-rate-factors")) {
      set_rate_factors(model, *rates);
    }
  } catch (const InputError&) {
    // A pattern also misses a layer that is misspelt, and the model's own refusal says so.
    const Model checked(model);
    throw;
  }
  settings.set("model", model.to_config());
  for (const char* key :
       {"replace", "freeze", "learning-rate-factors", "input-shape", "deterministic"}) {
    settings.set(key, {});
  }
  return {std::move(model), std::move(replaced)};
}

namespace {

Job read_plain_job(Config& settings, Command command) {
  for (const char* key : {"phases", "preview"}) {
    if (const Config* value = settings.find(key)) {
      throw InputError(value->subject() + " needs 'networks'.",
                       "Write networks: {NAME: FILE} in place of 'model'.");
    }
  }
  EditedModel edited = edit_model(settings);
  Model model(std::move(edited.description));
  Job job{
      .model = is_on(settings, "deep-supervision") ? model.deeply_supervised() : std::move(model),
      .start = {.weights = path_of(settings, "weights"),
                .new_layers = std::move(edited.replaced),
                .continues_a_run = !resumed_checkpoint(settings).empty()},
      .data = read_data(settings),
      .batch_size = settings.at("batch-size").integer(1),
      .out = read_output(settings)};
  require_raw_pixels(job);
  if (const Config* kinds = settings.find("output-kind");
      kinds && job.data.output_kinds.size() != job.model.outputs().size()) {
    kinds->refuse(fmt::format("one kind for each of the model's {}",
                              counted(std::ssize(job.model.outputs()), "output")));
  }
  if (command != command_train && job.start.weights.empty() && !is_all_pretrained(job.model)) {
    throw InputError("the model is a list of layers, without trained weights.",
                     "Pass a run's best.h5 as --model, or as --weights.");
  }
  if (command == command_predict) {
    require(settings, "out", "Name the file to write, such as --out predictions.npy.");
    job.data.trained_needs = read_trained_needs(settings, job.model);
  } else {
    read_objective(settings, command, job);
  }
  job.groups = {command == command_train ? read_trained(settings, job.model)
                                         : ParameterGroup::all_of(job.model)};
  if (job.objective) job.phases = {{*job.objective}};
  read_averaging(settings, job);
  return job;
}

}  // namespace

Job read_job(const Config& given, Command command) {
  Config settings = with_defaults(given);
  const bool draws = command == command_predict && settings.find("samples") != nullptr;
  const auto read = settings.find("networks") ? read_networks_job : read_plain_job;
  Job job = draws ? read_sampling_job(settings) : read(settings, command);
  job.task();  // For its refusals.
  job.memory = read_memory(settings, job);
  if (command == command_train) {
    read_training(settings, job);
    job.settings = resolved(settings, job);
  }
  return job;
}

}  // namespace trainer
