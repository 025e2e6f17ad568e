#include "interop/keras/import/layer.h"

#include <algorithm>

#include "interop/keras/json.h"
#include "interop/keras/versions.h"

namespace trainer::keras {
namespace {

Config translate_activation(const Config& activation, const Version& version) {
  if (activation.is_map() && text_of(activation, "class_name") != "function") {
    const Translated layer = translate_layer(activation, version);
    return config_of(layer.type, layer.arguments, activation.origin);
  }
  Config name = translate_object(activation);
  if (name.text == "hard_sigmoid" && has(version, Behaviour::gentle_hard_sigmoid)) {
    name.text = "hard_sigmoid_2";
  }
  return name;
}

/// Any floating type computes the same, but for rounding. A quantized one does not.
Config translate_type(const Config& type, const Version& version) {
  const Config* policy = type.find("config");
  const std::string name = policy ? text_of(*policy, "name") : type.text;
  // In Keras 2 it may be the type of whatever the layer was first called with.
  const bool is_float = name.find("float") != std::string::npos || (version.major == 2 && !policy);
  const bool is_plain = is_float && name.find("_from_") == std::string::npos;
  return Config::scalar(is_plain ? "float32" : name);
}

Config translate_argument(const Config& argument, const Version& version) {
  if (argument.is_null()) return argument;
  if (argument.key == "dtype") return translate_type(argument, version);
  if (argument.key.ends_with("activation")) return translate_activation(argument, version);
  const auto as_layer = [&](const Config& saved) {
    const Translated inner = translate_layer(saved, version);
    Config config = Config::map();
    config.set(inner.type, inner.arguments);
    return config;
  };
  if (argument.key == "cells") {
    Config cells = argument;
    std::ranges::transform(argument.items, cells.items.begin(), as_layer);
    return cells;
  }
  return is_among(argument.key, {"layer", "backward_layer", "cell"}) ? as_layer(argument)
                                                                     : translate_object(argument);
}

bool are_equal(const Config& a, const Config& b) {
  return a.text == b.text && std::ranges::equal(a.items, b.items, [](auto& x, auto& y) {
           return x.key == y.key && are_equal(x, y);
         });
}

/// Keras 3 always saves the backward layer, which is mostly the forward one turned round.
void drop_mirror(Config& arguments) {
  if (!arguments.find("layer") || !arguments.find("backward_layer")) return;
  Config forward = arguments.at("layer");
  Config backward = arguments.at("backward_layer");
  for (Config* layer : {&forward, &backward}) erase_keys(layer->items[0], {"go_backwards"});
  if (are_equal(forward, backward)) erase_keys(arguments, {"backward_layer"});
}

void adapt_recurrent(Translated& layer, const Version& version) {
  Config& arguments = layer.arguments;
  if (const Config* cell = arguments.find("cell"); cell && layer.type == "RNN") {
    const Config inner = cell->items[0];
    if (!is_among(inner.key, {"LSTMCell", "GRUCell", "SimpleRNNCell"})) return;
    layer.type = inner.key.substr(0, inner.key.find("Cell"));
    erase_keys(arguments, {"cell"});
    for (const Config& argument : inner.items) arguments.set(argument.key, argument);
  }
  if (is_among(layer.type, {"CuDNNLSTM", "CuDNNGRU"})) {
    layer.type.erase(0, std::string_view("CuDNN").size());
    arguments.set("recurrent_activation", Config::scalar("sigmoid"));
    if (layer.type == "GRU") arguments.set("reset_after", Config::scalar("true"));
  }
  if (layer.type == "GRU" && version.major == 2 && !arguments.find("reset_after")) {
    arguments.set("reset_after", Config::scalar("false"));
  }
  if (layer.type == "Bidirectional") drop_mirror(arguments);
}

void adapt_keras_2(Translated& layer) {
  Config& arguments = layer.arguments;
  if (is_among(layer.type, {"BatchNormalizationV1", "BatchNormalizationV2"})) {
    layer.type = "BatchNormalization";
  }
  // It saves the shapes that it was built for, and its penalty twice.
  if (layer.type == "MultiHeadAttention") {
    erase_keys(arguments, {"query_shape", "key_shape", "value_shape"});
  }
  if (layer.type == "ActivityRegularization") erase_keys(arguments, {"activity_regularizer"});
  if (layer.type == "AdditiveAttention") erase_keys(arguments, {"score_mode"});
  if (layer.type.ends_with("Attention")) rename_key(arguments, "causal", "use_causal_mask");
  if (layer.type == "LeakyReLU") rename_key(arguments, "alpha", "negative_slope");
  if (layer.type == "ThresholdedReLU") {
    layer.type = "ReLU";
    rename_key(arguments, "theta", "threshold");
  }
  // They save what their base class has, and use none of it.
  if (layer.type.starts_with("Depthwise") || layer.type.starts_with("Separable")) {
    erase_keys(arguments, {"kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  }
}

}  // namespace

std::string class_of(const Config& object) {
  const std::string& type = entry_of(object, "class_name", Config::Kind::scalar).text;
  if (std::ranges::count(object.items, "module", &Config::key) == 0) return type;
  const std::string module = text_of(object, "module");
  if (is_among(module.substr(0, module.find('.')), {"keras", "tf_keras", "tensorflow"})) {
    return type;
  }
  return (module.empty() ? "__main__" : module) + "." + type;
}

Config translate_object(const Config& object) {
  if (text_of(object, "type") == "ndarray" && object.find("value")) return object.at("value");
  if (!object.find("class_name")) return object;
  if (text_of(object, "class_name") == "function") {
    // Older releases say "builtins" of every function, and so do not tell whose it is.
    const bool is_foreign =
        class_of(object) != "function" && text_of(object, "registered_name") != "function";
    Config name = entry_of(object, "config", Config::Kind::scalar);
    if (is_foreign) name.text = "__main__." + name.text;
    return name;
  }
  const std::string type = class_of(object);
  return config_of(type == "OrthogonalInitializer" ? "Orthogonal" : type,
                   translate_arguments(object, Saved::other), object.origin);
}

Config translate_arguments(const Config& object, Saved kind) {
  Config arguments = Config::map();
  for (const Config& argument : entry_of(object, "config", Config::Kind::map).items) {
    if (!is_harmless(kind, argument.key)) arguments.set(argument.key, translate_object(argument));
  }
  keep_what_counts(arguments, kind, text_of(object, "class_name"));
  return arguments;
}

Translated translate_layer(const Config& layer, const Version& version, const Names& handled) {
  Translated translated{class_of(layer)};
  // Its arguments are Python's bytecode.
  if (translated.type == "Lambda") return translated;
  Config& arguments = translated.arguments;
  for (const Config& argument : entry_of(layer, "config", Config::Kind::map).items) {
    if (is_harmless(Saved::layer, argument.key) || is_among(argument.key, handled)) continue;
    arguments.set(argument.key, translate_argument(argument, version));
  }
  keep_what_counts(arguments, Saved::layer, translated.type);
  if (const Config* axis = arguments.find("axis"); axis && axis->items.size() == 1) {
    arguments.set("axis", axis->items[0]);
  }
  adapt_recurrent(translated, version);
  if (version.major == 2) adapt_keras_2(translated);
  return translated;
}

}  // namespace trainer::keras
