#include "job/networks/sources.h"

#include <fmt/format.h>

#include <algorithm>

#include "job/networks/reader.h"
#include "job/setting_values.h"
#include "job/settings.h"
#include "model/edits.h"
#include "model/layers/common.h"
#include "model/networks/batch_uses.h"

namespace trainer {
namespace {

/// The positions of the inputs that some call passes to the network, all as they are.
std::optional<std::vector<std::size_t>> inputs_as_they_are(const Recipe& recipe,
                                                           const std::string& name) {
  for (const NetworkCall& call : recipe.calls()) {
    std::vector<std::size_t> inputs;
    for (std::size_t i = 0; i < call.operand_count() && call.network.name == name; ++i) {
      const std::optional<BatchArray> array = BatchArray::of(call.operand(i));
      if (array && !array->is_target) inputs.push_back(array->index);
    }
    if (inputs.size() == call.operand_count()) return inputs;
  }
  return std::nullopt;
}

}  // namespace

const Names& network_keys() {
  static const Names kKeys{"model",      "network", "weights", "new-layers",
                           "keras",      "replace", "freeze",  "learning-rate-factors",
                           "input-shape"};
  return kKeys;
}

void require_known_keys(const Config& map, const Names& known) {
  for (const Config& entry : map.items) {
    if (is_among(entry.key, known)) continue;
    throw InputError(fmt::format("{}: unknown key {}.", entry.place(), in_quotes(entry.key)),
                     suggest(entry.key, known));
  }
}

Config spelt_out(const Config& networks) {
  if (!networks.is_map() || networks.items.empty() ||
      networks.items.size() > Recipe::kMaxNetworks) {
    networks.refuse(fmt::format("a map of 1 to {} models by name", Recipe::kMaxNetworks),
                    "Write it like {generator: g.keras, critic: d.keras}.");
  }
  Config all = networks;
  for (Config& network : all.items) {
    Recipe::check_name(network);
    if (network.is_null()) network.refuse("a model's file, or a list of layers");
    if (!network.find("model")) {
      Config map{.kind = Config::Kind::map, .key = network.key, .origin = network.origin};
      map.set("model", network);
      network = map;
    }
    require_known_keys(network, network_keys());
  }
  return all;
}

std::vector<Shape> stated_shapes(const Config& settings) {
  const Config* given = settings.find("input-shape");
  if (!given) return {};
  const bool has_several = !given->items.empty() && given->items[0].is_list();
  std::vector<Shape> shapes;
  for (const Config& shape : shapes_by_input(*given, has_several ? given->items.size() : 1)) {
    shapes.push_back(read_shape(shape));
  }
  return shapes;
}

Config networks_in(const Config& saved, const Path& checkpoint) {
  Config networks = saved.at("networks");
  for (Config& network : networks.items) {
    ModelDescription model = ModelDescription::read(network.at("model"));
    model.network = network.key;
    network.set("model", with_weights_in(model.to_config(), checkpoint));
    network.set("weights", Config::scalar(checkpoint.string()));
    network.set("new-layers", {});
  }
  return networks;
}

std::string chosen_network(const Config& settings, const Config& saved, const Path& checkpoint) {
  Names names;
  for (const Config& network : saved.at("networks").items) names.push_back(network.key);
  if (const Config* name = settings.find("network")) return names[name->choice(names)];
  if (names.size() == 1) return names[0];
  throw InputError(fmt::format("{} holds the networks {}.", checkpoint.string(), join(names)),
                   "Choose one, as with --network " + names[0]);
}

Config job_of_network(const Config& saved, const std::string& name, const Path& checkpoint,
                      Log& log) {
  Config all = saved;
  all.set("networks", networks_in(saved, checkpoint));
  std::vector<NetworkStart> starts;
  const Recipe recipe = read_recipe(all, starts);
  const Model& model = std::ranges::find(recipe.networks, name, &NamedNetwork::name)->model;
  const BatchUses uses = BatchUses::of(recipe, stated_shapes(saved));
  const Descriptions batch = Descriptions::from_config(saved.find("preprocessing"));

  Config job = Config::map();
  take_missing(job, all.at("networks").at(name), {"model", "keras"});
  const std::optional<std::vector<std::size_t>> inputs = inputs_as_they_are(recipe, name);
  if (!inputs) {
    log.note(fmt::format("{} never got x as it is, so its inputs must be as the phases made them.",
                         in_quotes(name)));
    return job;
  }
  Descriptions own{.targets = std::vector<Description>(model.outputs().size())};
  for (const std::size_t i : *inputs) own.inputs.push_back(batch.inputs.at(i));
  for (std::size_t k = 0; k < uses.targets.size(); ++k) {
    for (const auto& [network, output] : uses.targets[k].compared_with) {
      if (network == name) own.targets[output] = batch.targets.at(k);
    }
  }
  take_missing(job, saved,
               {"rescale", "rescale-targets", "standardize", "mean", "deviation", "augment",
                "window", "horizon", "series", "time", "time-format", "alignment", "tiff-pages",
                "clip", "standardize-each", "spacing"});
  if (inputs->size() == batch.inputs.size() && std::ranges::is_sorted(*inputs)) {
    take_missing(job, saved, {"inputs"});
  }
  job.set("preprocessing", own.to_config());
  return job;
}

std::optional<Description> what_it_imitates(const Recipe& recipe, const Config& settings,
                                            const ModelOutput& output) {
  const Descriptions batch = Descriptions::from_config(settings.find("preprocessing"));
  if (recipe.phases.empty()) return std::nullopt;
  const BatchUse x = BatchUses::of(recipe, stated_shapes(settings)).inputs.at(0);
  if (x.is_scaled || x.shape != output.shape || batch.inputs.empty()) return std::nullopt;
  return batch.inputs[0];
}

}  // namespace trainer
