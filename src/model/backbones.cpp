#include "model/backbones.h"

#include <fmt/format.h>

#include "base/error.h"
#include "model/found_layers.h"
#include "model/layer_list.h"
#include "model/layer_names.h"
#include "model/resnet.h"
#include "model/spelling.h"

namespace trainer {
namespace {

/// So that a message about an inner layer names the backbone's line.
void set_origins(Config& value, const std::string& origin) {
  if (value.origin.empty()) value.origin = origin;
  for (Config& item : value.items) set_origins(item, origin);
}

/// Returns the arguments of the nested model that now stands in its place.
const Config& expand(Config& spelling, const std::string& name) {
  Arguments arguments(spelling, "layer");
  Config nested = Config::map();
  if (!name.empty()) nested.set("name", Config::scalar(name));
  arguments.find("name");
  nested.set("backbone", Config::scalar(arguments.name()));
  for (const char* key :
       {"weights", "inputs", "input_shape", "trainable", "training", "learning_rate_factor"}) {
    if (const Config* value = arguments.find(key)) nested.set(key, *value);
  }
  if (arguments.boolean("normalize", true) && !arguments.find("white")) {
    nested.set("raw_pixels", Config::scalar("true"));
  }
  for (const Config& part : resnet_definition(arguments).items) nested.set(part.key, part);
  arguments.finish();
  if (const Config* file = nested.find("weights"); file && file->string() == "imagenet") {
    file->refuse("a file: trainer downloads nothing",
                 "launch/download-weights.sh fetches timm's. Name the file that it writes.");
  }
  spelling = {.kind = Config::Kind::map, .key = spelling.key, .origin = spelling.origin};
  spelling.set("Functional", std::move(nested));
  set_origins(spelling, arguments.place());
  return spelling.items[0];
}

/// "backbone", "backbone:1", ...
Config all_outputs(const Config& nested) {
  Config ports = Config::list();
  const std::string& name = nested.at("name").text;
  for (std::size_t k = 0; k < nested.at("outputs").items.size(); ++k) {
    ports.items.push_back(Config::scalar(k == 0 ? name : fmt::format("{}:{}", name, k)));
  }
  set_origins(ports, nested.origin);
  return ports;
}

void expand_all(Config& definition);

void expand_within(Config& spelling) {
  if (!spelling.is_map() || spelling.items.size() != 1) return;
  if (entry_of(spelling.items[0], "layers")) expand_all(spelling.items[0]);
  Config* wrapped = entry_of(spelling.items[0], "layer");
  if (!wrapped) return;
  if (Arguments(spelling, "layer").is("TimeDistributed") &&
      is_resnet(Arguments(*wrapped, "layer").name())) {
    expand(*wrapped, "");
  }
  expand_within(*wrapped);
}

void expand_all(Config& definition) {
  Config& layers = layers_of(definition);
  if (!layers.is_list()) return;
  LayerNames names;
  std::string scaling;
  Config stages;  // Of the layer before, if that is a pyramid. All of them go on.
  for (Config& spelling : layers.items) {
    Arguments arguments(spelling, "layer");
    const std::string type = layer_type_name(arguments);
    const std::string name = names.add(type, arguments.find("name"));
    if (stages.is_list() && type != "InputLayer" && !arguments.find("inputs")) {
      if (Config& given = arguments_of(spelling); given.is_map()) given.set("inputs", stages);
    }
    stages = {};
    if (type == "Rescaling" || type == "Normalization") scaling = "layer " + in_quotes(name);
    if (!is_resnet(type)) {
      expand_within(spelling);
      continue;
    }
    const Config& nested = expand(spelling, name);
    if (nested.find("raw_pixels") && !scaling.empty()) {
      refuse_second_scaling({name, type, arguments.place()}, scaling);
    }
    if (nested.find("outputs")) stages = all_outputs(nested);
  }
  if (!stages.is_list() || definition.find("outputs")) return;
  if (definition.is_list()) {
    Config whole{.kind = Config::Kind::map, .key = definition.key, .origin = definition.origin};
    whole.set("layers", std::move(definition));
    definition = std::move(whole);
  }
  definition.set("outputs", stages);
}

}  // namespace

Config with_backbones_expanded(Config definition) {
  expand_all(definition);
  return definition;
}

std::vector<Backbone> backbones_of(Config definition) {
  std::vector<Backbone> backbones;
  for (const FoundLayer& layer : all_layers(definition)) {
    if (!layer.holds_layers) continue;
    const Config* nested = &arguments_of(*layer.spelling);
    while (const Config* wrapped = nested->find("layer")) nested = &wrapped->items[0];
    const Config* type = nested->find("backbone");
    if (!type) continue;
    const Config* weights = nested->find("weights");
    backbones.push_back({layer.path, type->string(), type->place(),
                         weights ? weights->string() : "", nested->find("raw_pixels") != nullptr});
  }
  return backbones;
}

void change_weight_paths(Config& layers, const std::function<Path(const std::string&)>& change) {
  const bool has_arguments = layers.is_map() && layers.key != "replace";
  for (Config& item : layers.items) {
    if (has_arguments && item.key == "weights" && item.is_scalar() && item.text != "imagenet") {
      item.text = change(item.string()).string();
    }
    change_weight_paths(item, change);
  }
}

void refuse_second_scaling(const Backbone& backbone, const std::string& scaling) {
  throw InputError(
      fmt::format("{}: {} takes pixels of 0 to 255 and normalises them itself, but {} has scaled "
                  "them already.",
                  backbone.place, backbone.type, scaling),
      "Remove that scaling. Or give the backbone the value that white has by then, such as\n"
      "'white: 1', or 'normalize: false' to take the values as they come.");
}

}  // namespace trainer
