#include "interop/keras/export/layer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "interop/keras/versions.h"
#include "model/network.h"

namespace trainer::keras {
namespace {

/// YAML leaves a scalar's type to its reader, and JSON does not.
Json typed(const Config& value) {
  if (value.is_null() || value.text == "None" || value.text == "none") return nullptr;
  if (value.is_scalar()) {
    if (const auto integer = parse_integer(value.text)) return *integer;
    if (const auto number = parse_number(value.text)) return *number;
    if (is_among(value.text, {"true", "True", "TRUE", "yes", "Yes", "on"})) return true;
    if (is_among(value.text, {"false", "False", "FALSE", "no", "No", "off"})) return false;
    return value.text;
  }
  Json container = value.is_map() ? Json::object() : Json::array();
  for (const Config& item : value.items) {
    (value.is_map() ? container[item.key] : container.emplace_back()) = typed(item);
  }
  return container;
}

/// A layer that is the argument of another.
Json saved_inner_layer(const Version& version, const Config& config, bool trainable) {
  const LayerDescription layer = LayerDescription::read(config);
  return saved_layer(version, layer.type, layer.settings, trainable && !layer.is_frozen());
}

/// clip(slope * x + 0.5, 0, 1) from two layers, for the Keras whose hard_sigmoid has another slope.
Json hard_sigmoid(const Version& version, double slope) {
  const auto layer = [&](const char* type, const Json& config) {
    return saved_object(version, "keras.layers", type, config);
  };
  const Json layers = Json::array(
      {layer("Rescaling", {{"scale", slope}, {"offset", 0.5}}), layer("ReLU", {{"max_value", 1}})});
  return saved_object(version, "keras", "Sequential",
                      {{"name", "hard_sigmoid"}, {"layers", layers}});
}

Json saved_activation(const Version& version, const Config& activation) {
  if (activation.is_map()) return saved_inner_layer(version, activation, true);
  const std::string& name = activation.text;
  const bool is_gentle = has(version, Behaviour::gentle_hard_sigmoid);
  if (name == "hard_sigmoid_2") return is_gentle ? "hard_sigmoid" : hard_sigmoid(version, 0.2);
  if (is_gentle && name == "hard_sigmoid") return hard_sigmoid(version, 1.0 / 6);
  if (version.major == 2 && name == "silu") return "swish";
  const bool is_new =
      is_among(name, {"hard_silu", "hard_swish", "hard_tanh", "log_sigmoid", "celu"});
  if (name == "gelu_approximate" || (version.major == 2 && is_new)) {
    throw InputError(fmt::format("{}: Keras {} has no activation {}.", activation.place(),
                                 version.major, in_quotes(name)),
                     "Write it as an Expression layer.");
  }
  return typed(activation);
}

Json saved_argument(const Version& version, const Config& argument, bool trainable) {
  const std::string& key = argument.key;
  if (is_among(key, {"layer", "backward_layer", "cell"})) {
    return saved_inner_layer(version, argument, trainable);
  }
  if (key == "cells") {
    Json cells = Json::array();
    for (const Config& cell : argument.elements()) {
      cells.push_back(saved_inner_layer(version, cell, trainable));
    }
    return cells;
  }
  if (key == "equation" || key == "bias_axes") return argument.text;
  if (key.ends_with("activation")) return saved_activation(version, argument);
  if (argument.is_map() && (key.ends_with("_initializer") || key.ends_with("_regularizer") ||
                            key.ends_with("_constraint"))) {
    const Json config = typed(argument.items[0]);
    return {{"class_name", argument.items[0].key},
            {"config", config.is_null() ? Json::object() : config}};
  }
  if (argument.is_scalar() && is_among(key, {"target_shape", "dims", "shared_axes"})) {
    return Json::array({typed(argument)});
  }
  return key == "axis" && argument.is_list() && argument.items.empty() ? Json() : typed(argument);
}

}  // namespace

Json saved_layer(const Version& version, const std::string& type, const Config& arguments,
                 bool trainable) {
  // They belong to the call, or are trainer's own and leave predictions as they are.
  static const Names kLeftOut{"input_shape", "training", "input_length", "bias_rate_factor",
                              "constant"};
  Json config = Json::object();
  for (const Config& argument : arguments.items) {
    if (argument.is_null() || is_among(argument.key, kLeftOut) ||
        is_among(argument.key, kCallArguments)) {
      continue;
    }
    if (is_formula_argument(argument.key)) continue;  // The file's version stands for it.
    std::string key = argument.key;
    if (type == "LeakyReLU" && (key == "alpha" || key == "negative_slope")) {
      key = version.major == 2 ? "alpha" : "negative_slope";
    }
    config[key] = saved_argument(version, argument, trainable);
  }
  // Keras's own default does not serve its loader.
  if (type == "Rescaling") config.emplace("offset", 0);
  const Config* constant = arguments.find("constant");
  config["trainable"] = trainable && !(constant && constant->boolean());
  // Keras 3.16 refuses it for these alone.
  if (type.starts_with("SpatialDropout")) config.erase("trainable");
  if (type == "CustomScaleLayer") {
    return saved_object(version, "keras.src.applications.inception_resnet_v2", type, config);
  }
  const bool is_convnexts = type == "LayerScale" || type == "StochasticDepth";
  return saved_object(version, is_convnexts ? "keras.src.applications.convnext" : "keras.layers",
                      type, config);
}

}  // namespace trainer::keras
