#include "cli/job_reader.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainer {
namespace {

const Config& require(const Config& settings, const char* key, const char* remedy) {
  if (const Config* value = settings.find(key)) return *value;
  throw InputError(fmt::format("--{} is missing.", key), remedy);
}

Path path_of(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value ? value->string() : "";
}

bool is_on(const Config& settings, const char* key) {
  const Config* value = settings.find(key);
  return value && value->boolean();
}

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
  if (!settings.find("max-steps")) fall_back("epochs", "1");
  return settings;
}

std::map<int, float> read_class_weights(const Config& weights, const Job& job) {
  if (!weights.is_map() && !weights.is_list()) {
    weights.refuse("a map from class to weight", "Write it like {0: 1, 1: 5}.");
  }
  const std::int64_t classes = std::max<std::int64_t>(job.model.output_shape().back(), 2);
  std::map<int, float> by_class;
  for (const Config& weight : weights.items) {
    const std::int64_t label =
        weights.is_list() ? std::ssize(by_class) : parse_integer(weight.key).value_or(-1);
    if (label < 0 || label >= classes || !job.objective->is_crossentropy()) {
      throw InputError(
          fmt::format("{} names a class that the model and its loss do not have.",
                      weights.subject()),
          fmt::format("Use a cross-entropy loss, and the classes 0 to {}.", classes - 1));
    }
    by_class[static_cast<int>(label)] = static_cast<float>(weight.number(0));
  }
  return by_class;
}

DataSettings read_data(const Config& settings) {
  const auto names = [&](const char* key) {
    return settings.find(key) ? settings.at(key).names() : Names{};
  };
  DataSettings data{
      .path = require(settings, "data", "Give an HDF5 or IDX file, as a flag or in the job file.")
                  .string(),
      .validation = path_of(settings, "validation"),
      .validation_share = settings.at("validation-split").fraction(),
      .split = settings.at("split").choice({"random", "last"}) == 0 ? SplitRule::random
                                                                    : SplitRule::last,
      .inputs = names("inputs"),
      .targets = names("targets"),
      .trained_inputs = names("trained-inputs"),
      .trained_targets = names("trained-targets"),
      .rescale = static_cast<float>(settings.at("rescale").number()),
      .cache_folder = path_of(settings, "cache-dir")};
  if (data.rescale == 0) settings.at("rescale").refuse("other than zero");
  if (!data.validation.empty() && data.validation_share > 0) {
    throw InputError("both 'validation' and 'validation-split' are set.", "Keep one of them.");
  }
  return data;
}

CheckpointInterval read_interval(const Config& value) {
  if (parse_integer(value.text)) return {.steps = value.integer(1)};
  using Unit = std::pair<char, double>;
  for (const Unit& unit : {Unit{'s', 1}, {'m', 60}, {'h', 3600}}) {
    if (!value.text.ends_with(unit.first)) continue;
    const auto count = parse_number(value.text.substr(0, value.text.size() - 1));
    if (count && *count > 0) return {.seconds = *count * unit.second};
  }
  value.refuse("a number of steps, or a time such as 30s, 10m or 2h");
}

void read_training(const Config& settings, Job& job) {
  const auto is_trainable = [](const Variable& variable) {
    return variable.role == Variable::Role::trainable;
  };
  if (std::ranges::none_of(job.model.variables(), is_trainable)) {
    throw InputError(job.model.definition().place() + ": the model has nothing to train.",
                     "Add a layer with weights, or remove a 'trainable: false'.");
  }
  job.optimizer = Optimizer::parse(settings.at("optimizer"));
  if (const Config* rate = settings.find("learning-rate")) {
    job.optimizer.learning_rate = rate->number(0);
  }
  if (const Config* weights = settings.find("class-weight")) {
    job.data.class_weights = read_class_weights(*weights, job);
  }
  job.callbacks = Callbacks::parse(settings.find("callbacks"), score_names(job));
  if (const Config* epochs = settings.find("epochs")) job.epochs = epochs->integer(1);
  if (const Config* steps = settings.find("max-steps")) job.max_steps = steps->integer(1);
  if (const Config* every = settings.find("checkpoint-every")) {
    job.checkpoint_every = read_interval(*every);
  }
  job.seed = static_cast<std::uint64_t>(settings.at("seed").integer(0, INT64_MAX));
  job.shuffle = !is_on(settings, "no-shuffle");
  job.resume = is_on(settings, "resume");
  if (job.resume && job.overwrite) {
    throw InputError("--resume and --overwrite contradict each other.", "Keep one of them.");
  }
  if (job.resume) {
    require(settings, "out", "--resume needs the folder of the run, such as --out runs/001.");
  }
}

/// Fit to run again from any folder. Where a run is written is not part of it.
Config resolved(Config settings, const Job& job) {
  const auto list_of = [](const Names& names) {
    Config list = Config::list();
    for (const std::string& name : names) list.items.push_back(Config::scalar(name));
    return list;
  };
  settings.set("learning-rate", Config::exact(job.optimizer.learning_rate));
  settings.set("metrics", list_of(job.objective->metrics));
  settings.set("no-shuffle", Config::scalar(job.shuffle ? "false" : "true"));
  for (const char* key : {"out", "resume", "overwrite"}) settings.set(key, {});

  Config ordered = Config::map();
  for (const Option& option : options()) {
    const Config* value = settings.find(option.name);
    if (!value) continue;
    const bool is_path = option.kind == Option::Kind::path && value->is_scalar();
    ordered.set(value->key, is_path ? Config::scalar(std::filesystem::weakly_canonical(
                                                         std::filesystem::absolute(value->text))
                                                         .string())
                                    : *value);
  }
  return ordered;
}

}  // namespace

Job read_job(const Config& given, Command command) {
  const Config settings = with_defaults(given);
  Job job{.model = Model(
              require(settings, "model", "Give a job file, or a model: see 'trainer --help'.")),
          .weights = path_of(settings, "weights"),
          .data = read_data(settings),
          .batch_size = settings.at("batch-size").integer(1),
          .out = path_of(settings, "out"),
          .overwrite = is_on(settings, "overwrite")};
  if (command != command_train && job.weights.empty()) {
    throw InputError("the model is a list of layers, without trained weights.",
                     "Pass a run's best.h5 as --model, or as --weights.");
  }
  if (command == command_predict) {
    require(settings, "out", "Name the file to write, such as --out predictions.npy.");
    return job;
  }
  job.objective = Objective::parse(
      require(settings, "loss",
              "Choose sparse_categorical_crossentropy for classes, binary_crossentropy for yes or "
              "no, or mean_squared_error for quantities."),
      settings.find("metrics"));
  job.objective->check(job.model);
  if (command == command_train) {
    read_training(settings, job);
    job.settings = resolved(settings, job);
  }
  return job;
}

}  // namespace trainer
