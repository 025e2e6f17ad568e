#include "job/networks/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "job/job_reader.h"
#include "job/networks/sources.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "job/settings.h"
#include "model/networks/joined.h"
#include "model/networks/sampling.h"

namespace trainer {
namespace {

constexpr std::int64_t kMaxPhases = 16, kMaxRepeats = 100;

PhaseLoss read_phase(const Config& phase, const Recipe& recipe) {
  if (!phase.find("train") || !phase.find("loss")) {
    phase.refuse("a list of maps, each with 'train' and 'loss'");
  }
  require_known_keys(
      phase, {"name", "train", "loss", "optimizer", "learning-rate", "warmup-steps", "repeat"});
  Names known;
  for (const NamedNetwork& network : recipe.networks) known.push_back(network.name);
  const Names trained = phase.at("train").names();
  for (const std::string& name : trained) {
    if (is_among(name, known)) continue;
    throw InputError(
        fmt::format("{}: there is no network {}.", phase.at("train").place(), in_quotes(name)),
        suggest(name, known));
  }
  const std::string stem = phase.find("name") ? phase.at("name").string() : join(trained, "_");
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (trained.empty() || stem.empty() || stem == "val" || stem.starts_with("val_") ||
      !std::ranges::all_of(stem, is_plain)) {
    phase.at(phase.find("name") ? "name" : "train")
        .refuse("a name of letters, digits and _ that does not start with val_");
  }
  std::string name = stem;
  for (int n = 2; std::ranges::count(recipe.phases, name, &PhaseLoss::name) > 0; ++n) {
    name = fmt::format("{}_{}", stem, n);
  }
  return {recipe.parse(phase.at("loss"), "the loss of phase " + in_quotes(name)), name, trained};
}

void refuse_foreign_keys(const Config& settings) {
  const auto refuse = [&](const Names& keys, const char* remedy) {
    for (const std::string& key : keys) {
      const Config* value = settings.find(key);
      if (value) throw InputError(value->subject() + " does not go with 'networks'.", remedy);
    }
  };
  refuse(
      {"model", "network", "controller", "deep-supervision", "saved-optimizer", "parameter-groups"},
      "Leave it out.");
  refuse({"loss", "loss-weights", "class-weight", "sample-weights", "missing-value"},
         "Write what it should do into the phases' losses.");
  refuse({"metrics"}, "Measure one network afterwards, with 'trainer evaluate --network NAME'.");
  refuse({"replace", "freeze", "learning-rate-factors", "new-layers", "keras"},
         "Give it to one network: NAME: {model: FILE, freeze: ...}.");
}

bool states_rate(const Config& phase) {
  const Config* optimizer = phase.find("optimizer");
  return phase.find("learning-rate") ||
         (optimizer && !optimizer->items.empty() && optimizer->items[0].find("learning_rate"));
}

ParameterGroup group_of(const Model& model, const PhaseLoss& phase, const Optimizer& optimizer) {
  optimizer.check_patterns(model.variables());
  ParameterGroup group = ParameterGroup::all_of(model, optimizer);
  std::erase_if(group.variables, [&](std::size_t v) {
    const std::string& path = model.variables()[v].path;
    return !is_among(path.substr(0, path.find('/')), phase.trained);
  });
  if (!group.variables.empty()) return group;
  throw InputError(fmt::format("{} has nothing to train: {} has no weight that is not frozen.",
                               phase.subject, in_quotes(phase.trained[0])),
                   "Freeze fewer of its layers, or remove the phase.");
}

/// A network has one set of averages, which are its weights in validation and in checkpoints.
void require_single_averages(const Job& job, const Config& phases) {
  for (const ParameterGroup& group : job.groups) {
    for (const ParameterGroup& other : job.groups) {
      if (&other == &group || !other.optimizer.averaging || !group.optimizer.averaging) continue;
      if (std::ranges::none_of(group.variables, [&](std::size_t v) { return other.holds(v); })) {
        continue;
      }
      throw InputError(phases.place() + ": two phases average the weights of one network.",
                       "Keep use_ema in the later one.");
    }
  }
}

std::vector<TargetNeeds> needs_in(const BatchUses& uses) {
  std::vector<TargetNeeds> all;
  for (const BatchUse& use : uses.targets) {
    TargetNeeds& needs = all.emplace_back(TargetNeeds{TargetNeeds::Kind::classes});
    if (use.kind == BatchUse::Kind::values) needs = {.is_quantity = true};
    if (use.kind == BatchUse::Kind::probabilities) {
      needs = {.kind = TargetNeeds::Kind::probabilities, .is_multi_label = true};
    }
  }
  return all;
}

/// Leaves the networks that the preview calls.
void keep_called(Recipe& recipe, std::vector<NetworkStart>& starts) {
  Names called;
  for (const NetworkCall& call : recipe.calls()) called.push_back(call.network.name);
  const auto is_idle = [&](const auto& network) { return !is_among(network.name, called); };
  std::erase_if(recipe.networks, is_idle);
  std::erase_if(starts, is_idle);
}

}  // namespace

Recipe read_recipe(Config& settings, std::vector<NetworkStart>& starts) {
  Recipe recipe;
  Config networks = settings.at("networks");
  for (Config& network : networks.items) {
    if (is_on(settings, "deterministic")) network.set("deterministic", Config::scalar("true"));
    auto [description, new_layers] = edit_model(network);
    const Model& model =
        recipe.networks.emplace_back(NamedNetwork{network.key, Model(description)}).model;
    starts.push_back({network.key, model, path_of(network, "weights"), new_layers});
    std::erase_if(network.items, [](const Config& entry) { return entry.is_null(); });
    if (!new_layers.empty()) network.set("new-layers", Config::scalar(join(new_layers, ",")));
  }
  settings.set("networks", networks);
  if (const Config* phases = settings.find("phases")) {
    if (std::ssize(phases->elements()) > kMaxPhases) {
      phases->refuse(fmt::format("at most {} phases", kMaxPhases));
    }
    for (const Config& phase : phases->elements()) {
      recipe.phases.push_back(read_phase(phase, recipe));
    }
  }
  if (const Config* preview = settings.find("preview")) {
    recipe.preview = recipe.parse(*preview, "the preview");
  }
  return recipe;
}

Optimizer phase_optimizer(const Config& phase, const Config& settings) {
  Config own = phase;
  if (!states_rate(phase)) take_missing(own, settings, {"learning-rate"});
  take_missing(own, settings, {"optimizer", "warmup-steps"});
  move_schedule(own);
  return read_optimizer(own);
}

Job read_networks_job(Config& settings, Command /*command*/) {
  refuse_foreign_keys(settings);
  const Config phases =
      require(settings, "phases", "List what a step does: - {train: NETWORK, loss: FORMULA}.");
  if (phases.elements().empty()) phases.refuse("one phase or more");
  if (const Config* rate = settings.find("learning-rate");
      rate && std::ranges::all_of(phases.elements(), states_rate)) {
    throw InputError(rate->subject() + " would change nothing: each phase has a rate of its own.",
                     "Change those, or take them out.");
  }
  std::vector<NetworkStart> starts;
  Recipe recipe = read_recipe(settings, starts);
  if (!recipe.preview) recipe.preview = usual_preview(recipe);
  const BatchUses uses = BatchUses::of(recipe, stated_shapes(settings));
  if (uses.inputs.empty()) phases.refuse("losses of which at least one reads x");
  const std::vector<PhaseLoss> losses = recipe.phases;

  Job job{.model = join_networks(std::move(recipe), uses),
          .start = {.weights = path_of(settings, "weights"),
                    .continues_a_run = !resumed_checkpoint(settings).empty()},
          .data = read_data(settings),
          .batch_size = settings.at("batch-size").integer(1),
          .out = read_output(settings),
          .networks = std::move(starts)};
  Names names;
  for (const PhaseLoss& loss : losses) names.push_back(loss.name);
  const Objective& objective = job.objective.emplace(job.model, names, needs_in(uses));
  for (const Config& phase : phases.elements()) {
    const std::size_t p = job.phases.size();
    const Config* repeats = phase.find("repeat");
    job.groups.push_back(group_of(job.model, losses[p], phase_optimizer(phase, settings)));
    job.phases.push_back({objective, p, repeats ? repeats->integer(1, kMaxRepeats) : 1});
  }
  require_single_averages(job, phases);
  return job;
}

Job read_sampling_job(Config& settings) {
  if (settings.find("data")) {
    throw InputError("--samples and --data contradict each other.", "Keep one of them.");
  }
  require(settings, "out", "Name a folder for pictures, or a file such as samples.npy.");
  const OutputSettings out = read_output(settings);
  if (!settings.find("networks")) {
    require(settings, "weights", "Pass a run's best.h5 as --model, or as --weights.");
    Config network = Config::map(), networks = Config::map();
    take_missing(network, settings, network_keys());
    networks.set("model", network);
    settings.set("networks", networks);
    settings.set("network", Config::scalar("model"));
  }
  std::vector<NetworkStart> starts;
  Recipe recipe = read_recipe(settings, starts);
  const std::string name = settings.at("network").string();
  const NamedNetwork& network = *std::ranges::find(recipe.networks, name, &NamedNetwork::name);
  const SampleRequest sampling{settings.at("samples").integer(1), network.model.outputs()[0],
                               what_it_imitates(recipe, settings, network.model.outputs()[0])};
  recipe.preview = sampling_formula(recipe, network);
  if (!recipe.preview) {
    throw InputError(
        fmt::format("--samples needs a network that works on noise, but {} reads data.",
                    in_quotes(name)),
        "Pass --data in its place, or choose another --network.");
  }
  recipe.phases.clear();
  keep_called(recipe, starts);
  Job job{.model = join_networks(std::move(recipe), {}),
          .batch_size = settings.at("batch-size").integer(1),
          .out = out,
          .networks = std::move(starts),
          .sampling = sampling};
  job.loop.seed = static_cast<std::uint64_t>(settings.at("seed").integer(0, INT64_MAX));
  return job;
}

}  // namespace trainer
