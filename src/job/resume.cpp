#include "job/resume.h"

#include <fmt/format.h>

#include "checkpoint/progress_record.h"
#include "job/networks/reader.h"
#include "job/readers.h"

namespace trainer {
namespace {

/// Equal but for the order of keys, how numbers are written, and where a backbone started from.
bool same_meaning(const Config* a, const Config* b) {
  if (!a || !b) return a == b;
  if (a->kind != b->kind || a->items.size() != b->items.size()) return false;
  if (a->is_scalar()) {
    return a->text == b->text ||
           (parse_number(a->text) && parse_number(a->text) == parse_number(b->text));
  }
  for (std::size_t i = 0; i < a->items.size(); ++i) {
    const std::string& key = a->items[i].key;
    if (key == "weights" && a->find("backbone")) continue;
    if (!(a->is_map() ? same_meaning(a->find(key), b->find(key))
                      : same_meaning(&a->items[i], &b->items[i]))) {
      return false;
    }
  }
  return true;
}

[[noreturn]] void refuse_change(const CheckpointFile& checkpoint, const std::string& what) {
  throw InputError(
      fmt::format("cannot resume from {}: {} has changed.", checkpoint.path().string(), what),
      "Restore it as the run's job.yaml has it. To go on from these weights as a new run, pass the "
      "checkpoint as --weights, with another --out.");
}

void require_same_phases(const CheckpointFile& checkpoint, const Config& saved, const Job& job) {
  const Config &networks = job.settings.at("networks"), &phases = job.settings.at("phases");
  for (const Config& network : networks.items) {
    const Config* before = saved.at("networks").find(network.key);
    if (before && same_model(before->at("model"), network.at("model"))) continue;
    refuse_change(checkpoint, "the network " + in_quotes(network.key));
  }
  const std::vector<Config> before = saved.at("phases").elements(), now = phases.elements();
  if (before.size() != now.size()) refuse_change(checkpoint, "the number of phases");
  for (std::size_t p = 0; p < now.size(); ++p) {
    for (const char* key : {"name", "train", "loss"}) {
      if (same_meaning(before[p].find(key), now[p].find(key))) continue;
      refuse_change(checkpoint, fmt::format("'{}' of phase {}", key, p + 1));
    }
    if (phase_optimizer(before[p], saved).slot_names() != job.groups[p].optimizer.slot_names()) {
      refuse_change(checkpoint, fmt::format("the kind of optimizer of phase {}", p + 1));
    }
  }
}

void require_same_run(const CheckpointFile& checkpoint, const Config& saved, const Job& job) {
  if (job.networks.empty() == (saved.find("networks") != nullptr)) {
    refuse_change(checkpoint, "the model");
  }
  Names keys{"model", "metrics", "class-weight", "deep-supervision", "seed", "no-shuffle"};
  keys.insert(keys.end(), kLastingDataKeys.begin(), kLastingDataKeys.end());
  for (const std::string& key : keys) {
    const Config* before = saved.find(key);
    const Config* now = job.settings.find(key);
    if (key == "model" && before && now ? same_model(*before, *now) : same_meaning(before, now)) {
      continue;
    }
    // Where that moves a row, the data's fingerprint tells.
    if (!before && now && now->text == "none" && (key == "time" || key == "series")) continue;
    refuse_change(checkpoint,
                  before && before->is_scalar()
                      ? fmt::format("the setting '{}', which was {},", key, before->text)
                      : fmt::format("the setting '{}'", key));
  }
  if (!job.networks.empty()) return require_same_phases(checkpoint, saved, job);
  const std::optional<OwnObjective>& own = job.model.own_objective();
  const Config* weights = saved.find("loss-weights");
  const Objective before =
      own ? Objective(*own, weights) : Objective(job.model, saved.at("loss"), weights, nullptr);
  if (before.loss_meaning() != job.objective.value().loss_meaning()) {
    refuse_change(checkpoint, "the loss");
  }
  if (Optimizer::parse(saved.at("optimizer")).slot_names() !=
      job.groups[0].optimizer.slot_names()) {
    refuse_change(checkpoint, "the kind of optimizer");
  }
  const Config* groups = saved.find("parameter-groups");
  const ParameterGroup trained =
      groups ? read_parameter_groups(*groups, job.model, {}) : ParameterGroup::all_of(job.model);
  if (trained.variables != job.groups[0].variables) {
    refuse_change(checkpoint, "the set of weights that train");
  }
}

[[noreturn]] void refuse_other_data(const CheckpointFile& checkpoint, const Config& saved,
                                    const Job& job) {
  const bool is_ordered_anew = !saved.find(kTrainedOnKey) && saved.find("window") &&
                               !(job.settings.find("time") && job.settings.find("series"));
  if (!is_ordered_anew) refuse_change(checkpoint, "the data");
  throw InputError(
      fmt::format(
          "cannot resume from {}: the data has changed, or its windows now follow its time.",
          checkpoint.path().string()),
      "The version that began this run took the rows as they came. To go on so, pass --time none "
      "--series none. If the rows were not in the order of time, train again.");
}

/// A best score means nothing once the callback follows another one.
void forget_other_scores(const CallbackSettings& before, const CallbackSettings& now,
                         CallbackState& state) {
  const auto followed = [](const Monitor& monitor) {
    return std::pair(monitor.name, monitor.higher_is_better);
  };
  const auto same = [&](const auto& a, const auto& b) {
    return a && b && followed(a->monitor) == followed(b->monitor);
  };
  if (followed(before.best_model) != followed(now.best_model)) state.best_model = {};
  if (!same(before.early_stopping, now.early_stopping)) state.early_stopping = {};
  if (!same(before.plateau, now.plateau)) state.plateau = {};
}

}  // namespace

bool same_model(const Config& a, const Config& b) {
  const auto layers_of = [](const Config& config) {
    ModelDescription model = ModelDescription::read(config);
    model.state_dict = {};
    model.network.clear();
    return model.to_config();
  };
  const Config first = layers_of(a), second = layers_of(b);
  return same_meaning(&first, &second);
}

Progress resume_progress(const CheckpointFile& checkpoint, const Job& job, const Progress& fresh,
                         Log& log) {
  const Config saved = checkpoint.job();
  Progress progress = read_progress(checkpoint.progress());
  require_same_run(checkpoint, saved, job);
  if (progress.data_fingerprint != fresh.data_fingerprint) {
    refuse_other_data(checkpoint, saved, job);
  }
  // Older versions kept no totals for absent penalties, nor for the foreground. Those come last.
  progress.running.values.resize(job.objective.value().total_count());
  forget_other_scores(
      read_callbacks(saved.find("callbacks"), monitored_columns(job), job.phases.size() > 1),
      job.callbacks, progress.callbacks);

  log.say(fmt::format("Resuming from {} after step {}", checkpoint.path().string(),
                      with_commas(progress.step)));
  // An unchanged setting keeps the rate that callbacks have made of it.
  const double rate = job.networks.empty()
                          ? saved.at("learning-rate").number()
                          : phase_optimizer(saved.at("phases").elements()[0], saved).learning_rate;
  if (rate != job.groups[0].optimizer.learning_rate) {
    log.note(fmt::format("the learning rate changes from {:g} to {:g}.", progress.learning_rate,
                         job.groups[0].optimizer.learning_rate));
    progress.learning_rate = job.groups[0].optimizer.learning_rate;
  }
  if (saved.at("batch-size").integer(1) != job.batch_size) {
    log.note(fmt::format("the batch size changes from {} to {}.", saved.at("batch-size").text,
                         job.batch_size));
  }
  if (!same_meaning(saved.find("batch-norm"), job.settings.find("batch-norm")) ||
      !same_meaning(saved.find("batch-norm-group"), job.settings.find("batch-norm-group"))) {
    log.note("the samples that share batch norm's statistics are not those of before.");
  }
  if (!same_meaning(saved.find("optimizer"), job.settings.find("optimizer"))) {
    log.note("the optimizer's arguments have changed; its state is kept.");
  }
  // A loss scale belongs to fp16: it is dropped on leaving fp16, and starts afresh on entering it.
  if (progress.precision != fresh.precision) {
    log.note("the precision changes from " + progress.precision + " to " + fresh.precision + ".");
    progress.precision = fresh.precision;
    for (kernels::StepState& state : progress.device_states) {
      state = {state.updates, fresh.device_states[0].loss_scale};
    }
  }
  return progress;
}

}  // namespace trainer
