#include "model/description.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/layer_names.h"
#include "model/layers/registry.h"

namespace trainer {
namespace {

using LayerKind = LayerDescription::Kind;

constexpr const char* kListRemedy = "Write each layer on a line that starts with '- '.";

std::pair<LayerKind, std::string> kind_and_type(const Arguments& layer) {
  if (layer.is("Input") || layer.is("InputLayer")) return {LayerKind::input, "InputLayer"};
  if (layer.is("Reuse")) return {LayerKind::reuse, "Reuse"};
  if (layer.is("TimeDistributed")) return {LayerKind::wrapper, "TimeDistributed"};
  if (layer.is("Sequential") || layer.is("Functional") || layer.is("Model")) {
    return {LayerKind::model, layer.name()};
  }
  const LayerType* type = known_layer_type(layer.name());
  return {LayerKind::plain, type ? type->name : layer.name()};
}

Connections read_connections(const Config* given) {
  if (!given) return {};
  if (given->names().empty()) given->refuse("one name or more");
  return {given->names(), given->place()};
}

std::vector<LayerDescription> read_layers(const Config& list, bool is_nested) {
  if (!list.is_list() || list.items.empty() || list.items.size() > kMaxLayers) {
    list.refuse(fmt::format("a list of 1 to {} layers", with_commas(kMaxLayers)), kListRemedy);
  }
  LayerNames names;
  if (!is_nested && kind_and_type(Arguments(list.items[0], "layer")).first != LayerKind::input) {
    names.add("InputLayer", nullptr);
  }
  std::vector<LayerDescription> layers;
  layers.reserve(list.items.size());
  for (const Config& config : list.items) layers.push_back(LayerDescription::read(config, &names));
  return layers;
}

void write_connections(Config& map, const char* key, const Connections& connections) {
  if (connections.names.empty()) return;
  Config list{.kind = Config::Kind::list, .origin = connections.place};
  for (const std::string& name : connections.names) list.items.push_back(Config::scalar(name));
  map.set(key, std::move(list));
}

void write_layers(Config& map, const ModelDescription& model) {
  Config list{.kind = Config::Kind::list, .origin = map.origin};
  for (const LayerDescription& layer : model.layers) list.items.push_back(layer.to_config());
  map.set("layers", std::move(list));
  write_connections(map, "outputs", model.outputs);
}

Config own_arguments(const LayerDescription& layer) {
  Config arguments = layer.settings;
  if (layer.trainable) arguments.set("trainable", Config::scalar(fmt::to_string(*layer.trainable)));
  return arguments;
}

}  // namespace

ModelDescription ModelDescription::read(const Config& config) {
  const auto is_known = [](const Config& entry) {
    return is_among(entry.key, {"layers", "outputs", "channels_first", "state_dict", "network"});
  };
  if (config.is_map() && !std::ranges::all_of(config.items, is_known)) {
    config.refuse("a list of layers, or a map of 'layers' and 'outputs'", kListRemedy);
  }
  const Config* turned = config.find("channels_first");
  return {read_layers(config.is_map() ? config.at("layers") : config, false),
          read_connections(config.find("outputs")),
          turned ? turned->names() : Names{},
          config.place(),
          config.find("state_dict") ? config.at("state_dict") : Config{},
          config.find("network") ? config.at("network").string() : ""};
}

Config ModelDescription::to_config() const {
  Config config{.kind = Config::Kind::map, .origin = place};
  write_layers(config, *this);
  write_connections(config, "channels_first", {channels_first, place});
  if (!state_dict.is_null()) config.set("state_dict", state_dict);
  if (!network.empty()) config.set("network", Config::scalar(network));
  return config.items.size() == 1 ? config.items[0] : config;
}

bool ModelDescription::any_layer(const LayerTest& test) const {
  return std::ranges::any_of(layers, [&](const LayerDescription& layer) {
    return test(layer) || layer.nested.any_layer(test);
  });
}

LayerDescription LayerDescription::read(const Config& config, LayerNames* names) {
  Arguments given(config, "layer");
  LayerDescription layer{.place = given.place()};
  std::tie(layer.kind, layer.type) = kind_and_type(given);
  if (names) {
    layer.name = names->add(layer.type, given.find("name"));
    layer.is_named = given.find("name") != nullptr;
  }
  layer.settings = {.kind = Config::Kind::map, .key = given.name(), .origin = config.origin};
  if (config.is_scalar() || config.items[0].is_null()) return layer;
  if (config.items[0].is_map()) {
    for (const Config& argument : config.items[0].items) layer.set(argument);
  } else {
    layer.settings = config.items[0];  // It is refused when the layer is built.
  }
  return layer;
}

void LayerDescription::set(const Config& argument) {
  const std::string& key = argument.key;
  const Config* value = argument.is_null() ? nullptr : &argument;
  if (key == "name") return;
  if (key == "inputs" && kind != Kind::input && !name.empty()) {
    inputs = read_connections(value);
  } else if (key == "trainable" && may_be_frozen()) {
    trainable = value ? std::optional(value->boolean()) : std::nullopt;
  } else if (key == "learning_rate_factor" && may_be_frozen()) {
    rate_factor = value ? std::optional(value->number(0)) : std::nullopt;
  } else if (key == "layers" && kind == Kind::model) {
    nested.layers.clear();
    if (value) nested.layers = read_layers(*value, true);
  } else if (key == "outputs" && kind == Kind::model) {
    nested.outputs = read_connections(value);
  } else if (key == "layer" && kind == Kind::wrapper) {
    nested.layers.clear();
    if (value) nested.layers.push_back(read(*value));
  } else {
    settings.set(key, argument);
  }
}

Arguments LayerDescription::arguments() const {
  return {{.kind = Config::Kind::map, .items = {own_arguments(*this)}, .origin = place}, "layer"};
}

Config LayerDescription::to_config() const {
  Config all = own_arguments(*this);
  if (is_named) {
    all.items.insert(all.items.begin(), {Config::Kind::scalar, name, {}, "name", place});
  }
  if (rate_factor) all.set("learning_rate_factor", Config::exact(*rate_factor));
  write_connections(all, "inputs", inputs);
  if (kind == Kind::model && !nested.layers.empty()) write_layers(all, nested);
  if (kind == Kind::wrapper && !nested.layers.empty()) {
    all.set("layer", nested.layers[0].to_config());
  }
  if (all.is_map() && all.items.empty()) return {Config::Kind::scalar, all.key, {}, "", place};
  return {.kind = Config::Kind::map, .items = {std::move(all)}, .origin = place};
}

}  // namespace trainer
