#include "interop/keras/import/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "interop/keras/import/layer.h"
#include "interop/keras/import/wiring.h"
#include "interop/keras/json.h"
#include "interop/keras/mask_rcnn.h"
#include "interop/keras/versions.h"

namespace trainer::keras {
namespace {

using enum Config::Kind;

bool is_functional(const Config& layer) {
  const Config* config = layer.find("config");
  return config && config->find("layers") && config->find("output_layers");
}

bool is_sequential(const Config& layer) { return text_of(layer, "class_name") == "Sequential"; }

/// Before Keras 2.2.3, a Sequential's config is the list itself.
const Config& layers_of(const Config& model) {
  const Config* config = model.find("config");
  if (config && config->is_list()) return *config;
  return entry_of(entry_of(model, "config", map), "layers", list);
}

/// The layer in a TimeDistributed, or null.
const Config* wrapped_layer(const Config& layer) {
  if (text_of(layer, "class_name") != "TimeDistributed") return nullptr;
  return &entry_of(entry_of(layer, "config", map), "layer", map);
}

/// With the batch. A Sequential may know it only from its first layer, or from being built.
std::optional<Config> input_shape_of(const Config& layer) {
  const Config* config = layer.find("config");
  if (!config) return std::nullopt;
  if (is_sequential(layer) || is_functional(layer)) {
    const std::vector<Config>& layers = layers_of(layer).items;
    if (auto shape = layers.empty() ? std::nullopt : input_shape_of(layers[0])) return shape;
  }
  for (const char* key : {"batch_shape", "batch_input_shape", "build_input_shape"}) {
    if (const Config* shape = config->find(key)) return *shape;
  }
  const Config* built = layer.find("build_config");
  if (built && built->find("input_shape")) return built->at("input_shape");
  return std::nullopt;
}

Translated input_layer(const Config& layer) {
  std::optional<Config> shape = input_shape_of(layer);
  if (!shape || shape->items.empty()) {
    throw InputError(layer.origin + " does not say the shape of the model's input.",
                     "In Keras, start the model with keras.Input(shape), and save it again.");
  }
  shape->items.erase(shape->items.begin());
  Translated input{"Input"};
  if (text_of(layer, "class_name") == "InputLayer") {
    input.arguments =
        other_arguments(layer.at("config"), Saved::input, {"batch_shape", "batch_input_shape"});
  }
  input.arguments.set("shape", *shape);
  return input;
}

Names keys_of(const Config* ends) {
  Names keys;
  if (!ends || !ends->is_map()) return keys;
  for (const Config& end : in_flat_order(*ends)) keys.push_back(end.key);
  return keys;
}

std::uint64_t hash_of(const Config& tree, std::uint64_t hash) {
  if (tree.key == "shared_object_id") return hash;
  hash = stable_hash(tree.key + '\0' + tree.text + '\0', hash);
  for (const Config& item : tree.items) hash = hash_of(item, hash);
  return hash;
}

/// Keras marks a shared layer only from its second place on. The first has the same name and
/// arguments.
std::uint64_t identity_of(const Config& layer) {
  const Config* config = layer.find("config");
  return config ? hash_of(*config, stable_hash(text_of(layer, "class_name"))) : 0;
}

class Importer {
 public:
  explicit Importer(const KerasFile& file)
      : version_(file.version), has_masks_(has_masks(file.model)) {
    holds(file.model, [&](const Config& value) {
      if (value.key == "layers" && value.find("shared_object_id")) shared_[identity_of(value)];
      return false;
    });
  }

  /// {layers, outputs}, where a model that ends in its last layer has no `outputs`.
  Config translate_model(const Config& model, const std::string& scope) {
    const Config others =
        other_arguments(model.find("config") ? model.at("config") : Config{}, Saved::model,
                        {"layers", "input_layers", "output_layers", "trainable"});
    if (!others.items.empty()) {
      throw InputError(
          fmt::format("{}: the model {} has the argument {}, which trainer does not know.",
                      model.origin, in_quotes(name_of_layer(model)),
                      in_quotes(others.items[0].key)),
          "In Keras, save keras.Model(model.inputs, model.outputs) in its place.");
    }
    return is_sequential(model) ? translate_chain(model, scope) : translate_graph(model, scope);
  }

  /// After the translation, which decides where a shared layer has its variables.
  Outline outline_of(const Config& layer, std::string path) const {
    if (const auto first = shared_.find(identity_of(layer));
        first != shared_.end() && !first->second.empty()) {
      path = first->second;
    }
    const Config* config = layer.find("config");
    Outline outline{name_of_layer(layer), text_of(layer, "class_name"), path,
                    !config || text_of(*config, "trainable") != "false"};
    if (const Config* inner = wrapped_layer(layer)) {
      outline.layers.push_back(outline_of(*inner, path));
    }
    if (!is_sequential(layer) && !is_functional(layer)) return outline;
    for (const Config& inner : layers_of(layer).items) {
      if (is_operation(inner, version_)) continue;
      outline.layers.push_back(outline_of(inner, layer_path(path, name_of_layer(inner))));
    }
    return outline;
  }

 private:
  static Config line(Translated layer, const std::string& name, const std::string& file) {
    Config arguments = Config::map();
    arguments.set("name", Config::scalar(name));
    for (Config& argument : layer.arguments.items) arguments.items.push_back(std::move(argument));
    return config_of(layer.type, std::move(arguments), file);
  }

  static Translated reuse(const std::string& layer) {
    Translated call{"Reuse"};
    call.arguments.set("layer", Config::scalar(layer));
    return call;
  }

  Translated translate(const Config& layer, const std::string& path) {
    if (text_of(layer, "class_name") == "InputLayer") return input_layer(layer);
    if (const auto first = shared_.find(identity_of(layer)); first != shared_.end()) {
      if (!first->second.empty()) return reuse(first->second);
      first->second = path;
    }
    Translated translated;
    if (const Config* inner = wrapped_layer(layer)) {
      const Translated wrapped = translate(*inner, path);
      translated = translate_layer(layer, version_, {"layer", "trainable"});
      translated.arguments.set("layer", config_of(wrapped.type, wrapped.arguments, layer.origin));
    } else if (is_sequential(layer) || is_functional(layer)) {
      translated = {is_sequential(layer) ? "Sequential" : "Functional",
                    translate_model(layer, path)};
    } else {
      return translate_layer(layer, version_);
    }
    // In Keras 3 each layer's own flag decides, and freezing a model has set them all.
    if (version_.major == 2 && text_of(layer.at("config"), "trainable") == "false") {
      translated.arguments.set("trainable", Config::scalar("false"));
    }
    return translated;
  }

  Config translate_chain(const Config& model, const std::string& scope) {
    const std::vector<Config>& layers = layers_of(model).items;
    if (layers.empty()) refuse_structure(model, "a Sequential has no layers");
    Config lines = Config::list();
    if (scope.empty() && text_of(layers[0], "class_name") != "InputLayer") {
      lines.items.push_back(
          line(input_layer(model), name_of_layer(layers[0]) + "_input", model.origin));
    }
    for (const Config& layer : layers) {
      // A nested chain takes whatever it is given.
      if (!scope.empty() && text_of(layer, "class_name") == "InputLayer") continue;
      const std::string name = name_of_layer(layer);
      lines.items.push_back(line(translate(layer, layer_path(scope, name)), name, model.origin));
    }
    Config definition = Config::map();
    definition.set("layers", std::move(lines));
    return definition;
  }

  /// Keras 3 saves a layer's default for `training`, and overrules it in every call.
  bool is_recorded_default(const Config& layer, const Config& training) const {
    if (!has(version_, Behaviour::overrules_training_argument)) return false;
    const std::string type = text_of(layer, "class_name");
    if (type.starts_with("Random") || is_among(type, {"Resizing", "CenterCrop"})) return true;
    return training.text == "false" && !is_sequential(layer) && !is_functional(layer);
  }

  Translated translate_call(const Wiring::Step& step, const std::string& scope, bool is_first) {
    const std::string name = name_of_layer(*step.layer);
    if (is_operation(*step.layer, version_)) {
      Translated operation = translate_operation(*step.layer, step.call);
      if (has_masks_ && operation.type == "Activation") {
        operation.arguments.set("keeps_mask", Config::scalar("false"));
      }
      return operation;
    }
    Translated call = is_first ? translate(*step.layer, layer_path(scope, name)) : reuse(name);
    for (const Config& positional : step.call.arguments) {
      if (positional.is_scalar()) call.arguments.set("positional_argument", positional);
    }
    for (const Config& keyword : step.call.keywords.items) {
      const bool is_empty = std::ranges::all_of(keyword.elements(), &Config::is_null);
      if (is_empty || keyword.key == "initial_state" || keyword.key == "inputs") continue;
      if (keyword.key == "training" && is_recorded_default(*step.layer, keyword)) continue;
      call.arguments.set(keyword.key, keyword.is_scalar() ? keyword : Config::scalar("a tensor"));
    }
    return call;
  }

  Config translate_graph(const Config& model, const std::string& scope) {
    const Wiring wiring = Wiring::read(model.at("config"), version_, has_masks_);
    Names names;
    const auto names_of = [&](const std::vector<Wiring::Source>& sources) {
      Names ports;
      for (const auto& [step, output] : sources) {
        ports.push_back(output == 0 ? names[step] : fmt::format("{}:{}", names[step], output));
      }
      return ports;
    };
    std::map<const Config*, int> calls;
    Config lines = Config::list();
    for (const Wiring::Step& step : wiring.steps) {
      const int number = ++calls[step.layer];
      Translated call = translate_call(step, scope, number == 1);
      const Names inputs = names_of(step.sources);
      if (!inputs.empty() && inputs != Names{names.back()}) {
        call.arguments.set("inputs", list_of(inputs));
      }
      names.push_back(name_of_layer(*step.layer) +
                      (number == 1 ? "" : fmt::format("_call_{}", number)));
      lines.items.push_back(line(std::move(call), names.back(), model.origin));
    }
    Config definition = Config::map();
    definition.set("layers", std::move(lines));
    definition.set("outputs", list_of(names_of(wiring.outputs)));
    return definition;
  }

  Version version_;
  bool has_masks_;
  /// The layers that several models share, by identity, each with its path once it has one.
  std::map<std::uint64_t, std::string> shared_;
};

/// Each has the name of its layer, and a number where an earlier one has that too.
Names output_names(const Config& config, const Version& version) {
  const Wiring wiring = Wiring::read(config, version, false);
  Names names;
  for (const Wiring::Source& output : wiring.outputs) {
    const std::string layer = name_of_layer(*wiring.steps[output.step].layer);
    std::string name = layer;
    for (int n = 1; std::ranges::count(names, name) > 0; ++n) name = fmt::format("{}_{}", layer, n);
    names.push_back(name);
  }
  return names;
}

void set_origin(Config& tree, const std::string& origin) {
  tree.origin = origin;
  for (Config& item : tree.items) set_origin(item, origin);
}

void require_layers(const KerasFile& file) {
  if (file.model.is_null()) {
    throw InputError(file.path.string() + " holds Keras weights, without the model's layers.",
                     "Pass it as --weights, and what model.to_json() gives as --model. Or save the "
                     "whole model with model.save().");
  }
  if (is_sequential(file.model) || is_functional(file.model)) return;
  throw InputError(
      fmt::format("{} holds {}, whose layers are connected by Python code.", file.path.string(),
                  in_quotes(text_of(file.model, "class_name"))),
      "Build it as a Functional or Sequential model, such as keras.Model(x, model.call(x)), and "
      "save that.");
}

}  // namespace

ImportedModel import_model(const KerasFile& file) {
  refuse_mask_rcnn(file);
  require_layers(file);
  Importer importer(file);
  Config layers = importer.translate_model(file.model, "");
  set_origin(layers, file.path.string());
  ImportedModel imported{.outline = importer.outline_of(file.model, "")};
  imported.description = ModelDescription::read(layers);
  imported.open_formulas = set_formulas(imported.description, file.version);
  imported.uses_mixed_precision = holds(file.model, [](const Config& value) {
    return value.text == "mixed_float16" || value.text == "mixed_bfloat16";
  });

  const Config& config = file.model.at("config");
  const std::string name = text_of(config, "name");
  imported.origin = {file.version, name.empty() ? "model" : name, is_sequential(file.model),
                     keys_of(config.find("input_layers")), keys_of(config.find("output_layers"))};
  imported.output_names = is_sequential(file.model) ? Names{imported.outline.layers.back().name}
                                                    : output_names(config, file.version);
  if (!imported.origin.output_keys.empty()) imported.output_names = imported.origin.output_keys;
  return imported;
}

}  // namespace trainer::keras
