#include "model/backbones.h"

#include <fmt/format.h>

#include "base/error.h"
#include "model/resnet.h"

namespace trainer {
namespace {

void expand(LayerDescription& layer) {
  Arguments arguments = layer.arguments();
  Config settings{.kind = Config::Kind::map, .key = "Functional", .origin = layer.place};
  settings.set("backbone",
               {.kind = Config::Kind::scalar, .text = layer.type, .origin = layer.place});
  for (const char* key : {"name", "weights", "inputs", "input_shape", "trainable", "training",
                          "learning_rate_factor"}) {
    arguments.find(key);
    if (const Config* value = layer.settings.find(key)) settings.set(key, *value);
  }
  if (arguments.boolean("normalize", true) && !arguments.find("white")) {
    settings.set("raw_pixels", Config::scalar("true"));
  }
  layer.nested = describe_resnet(arguments);
  arguments.finish();
  if (const Config* file = settings.find("weights"); file && file->string() == "imagenet") {
    file->refuse("a file: trainer downloads nothing",
                 "launch/download-weights.sh fetches timm's. Name the file that it writes.");
  }
  layer.kind = LayerDescription::Kind::model;
  layer.type = settings.key;
  layer.is_named = !layer.name.empty();
  layer.settings = std::move(settings);
}

}  // namespace

void expand_backbones(ModelDescription& model) {
  std::string scaling;
  Connections stages;  // Of the layer before, if that is a pyramid. All of them go on.
  for (LayerDescription& layer : model.layers) {
    if (layer.kind != LayerDescription::Kind::input && layer.inputs.names.empty()) {
      layer.inputs = stages;
    }
    stages = {.place = layer.place};
    const std::string type = layer.type;
    if (type == "Rescaling" || type == "Normalization") scaling = "layer " + in_quotes(layer.name);
    if (!is_resnet(type)) {
      expand_backbones(layer.nested);
      continue;
    }
    expand(layer);
    if (layer.settings.find("raw_pixels") && !scaling.empty()) {
      refuse_second_scaling({layer.name, type, layer.place}, scaling);
    }
    for (std::size_t k = 0; k < layer.nested.outputs.names.size(); ++k) {
      stages.names.push_back(k == 0 ? layer.name : fmt::format("{}:{}", layer.name, k));
    }
  }
  if (model.outputs.names.empty()) model.outputs = stages;
}

std::vector<Backbone> backbones_of(const ModelDescription& model) {
  std::vector<Backbone> backbones;
  for (const auto& found : all_layers(model)) {
    const LayerDescription* layer = found.layer;
    if (!layer->holds_layers()) continue;
    while (layer->kind == LayerDescription::Kind::wrapper) layer = layer->nested.layers.data();
    const Config* type = layer->settings.find("backbone");
    if (!type) continue;
    const Config* weights = layer->settings.find("weights");
    backbones.push_back({found.path, type->string(), type->place(),
                         weights ? weights->string() : "",
                         layer->settings.find("raw_pixels") != nullptr});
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
