#include "keras/import/layer.h"

#include <algorithm>
#include <map>

#include "keras/json.h"

namespace trainer::keras {
namespace {

void erase(Config& map, const Names& keys) {
  std::erase_if(map.items, [&](const Config& entry) { return is_among(entry.key, keys); });
}

void rename(Config& map, const char* from, const char* to) {
  for (Config& entry : map.items) {
    if (entry.key == from) entry.key = to;
  }
}

/// Defaults that all versions share, and switches that are off. A job file reads better without.
bool says_nothing(const Config& argument) {
  static const std::map<std::string, std::string> kNeutral{
      {"trainable", "true"},
      {"use_bias", "true"},
      {"groups", "1"},
      {"dilation_rate", "1"},
      {"data_format", "channels_last"},
      {"kernel_initializer", "GlorotUniform"},
      {"bias_initializer", "Zeros"},
      {"beta_initializer", "Zeros"},
      {"gamma_initializer", "Ones"},
      {"moving_mean_initializer", "Zeros"},
      {"moving_variance_initializer", "Ones"},
      {"dtype", "float32"},
      {"go_backwards", "false"},
      {"return_state", "false"},
      {"zero_output_for_mask", "false"},
      {"stateful", "false"},
      {"time_major", "false"},
      {"renorm", "false"},
      {"rms_scaling", "false"},
      {"invert", "false"},
      {"sparse", "false"},
      {"ragged", "false"},
      {"optional", "false"},
  };
  const auto neutral = kNeutral.find(argument.key);
  if (neutral == kNeutral.end()) return argument.is_null();
  return argument.is_null() || std::ranges::all_of(argument.elements(), [&](const Config& value) {
           return value.text == neutral->second;
         });
}

Config translate_activation(const Config& activation, const Version& version) {
  if (activation.is_map() && text_of(activation, "class_name") != "function") {
    const Translated layer = translate_layer(activation, version);
    return spelling_of(layer.type, layer.arguments, activation.origin);
  }
  Config name = translate_object(activation);
  if (version.major == 2 && name.text == "hard_sigmoid") name.text = "hard_sigmoid_2";
  return name;
}

/// Any floating type computes the same, but for rounding. A quantized one does not.
Config translate_type(const Config& type) {
  const Config* policy = type.find("config");
  const std::string name = policy ? text_of(*policy, "name") : type.text;
  const bool is_plain =
      policy ? name.find("float") != std::string::npos && name.find("_from_") == std::string::npos
             : type.is_scalar();
  return Config::scalar(is_plain ? "float32" : "quantized");
}

Config translate_argument(const Config& argument, const Version& version) {
  if (argument.is_null()) return argument;
  if (argument.key == "dtype") return translate_type(argument);
  if (argument.key.ends_with("activation")) return translate_activation(argument, version);
  if (argument.key != "layer" && argument.key != "backward_layer" && argument.key != "cell") {
    return translate_object(argument);
  }
  const Translated inner = translate_layer(argument, version);
  Config spelling = Config::map();
  spelling.set(inner.type, inner.arguments);
  return spelling;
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
  for (Config* layer : {&forward, &backward}) erase(layer->items[0], {"go_backwards"});
  if (are_equal(forward, backward)) erase(arguments, {"backward_layer"});
}

void adapt_recurrent(Translated& layer, const Version& version) {
  Config& arguments = layer.arguments;
  if (const Config* cell = arguments.find("cell"); cell && layer.type == "RNN") {
    const Config inner = cell->items[0];
    if (!is_among(inner.key, {"LSTMCell", "GRUCell", "SimpleRNNCell"})) return;
    layer.type = inner.key.substr(0, inner.key.find("Cell"));
    erase(arguments, {"cell"});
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

void adapt_keras_2(Translated& layer, const Version& version) {
  Config& arguments = layer.arguments;
  if (is_among(layer.type, {"BatchNormalizationV1", "BatchNormalizationV2"})) {
    layer.type = "BatchNormalization";
  }
  if (layer.type == "LeakyReLU") rename(arguments, "alpha", "negative_slope");
  if (layer.type == "ThresholdedReLU") {
    layer.type = "ReLU";
    rename(arguments, "theta", "threshold");
  }
  if (is_among(layer.type,
               {"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"})) {
    arguments.set("masks", Config::scalar("all"));
  }
  if (layer.type == "BatchNormalization" && !version.is_before(2, 2)) {
    arguments.set("fused", Config::scalar("true"));
  }
  // They save what their base class has, and use none of it.
  if (layer.type.starts_with("Depthwise") || layer.type.starts_with("Separable")) {
    erase(arguments, {"kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  }
}

/// Where None is not the default, and so must be spelt out.
void keep_meant_nulls(Translated& layer) {
  for (Config& argument : layer.arguments.items) {
    if (!argument.is_null()) continue;
    if (argument.key == "merge_mode") {
      argument.kind = Config::Kind::scalar;
      argument.text = "none";
    }
    if (argument.key == "axis" && layer.type == "Normalization") argument.kind = Config::Kind::list;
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
  Config arguments = Config::map();
  for (const Config& argument : entry_of(object, "config", Config::Kind::map).items) {
    if (argument.is_null() || is_among(argument.key, {"seed", "dtype", "name"})) continue;
    arguments.set(argument.key, translate_object(argument));
  }
  const std::string type = class_of(object);
  return spelling_of(type == "OrthogonalInitializer" ? "Orthogonal" : type, arguments,
                     object.origin);
}

Translated translate_layer(const Config& layer, const Version& version) {
  // They say how Keras builds or runs the layer, or belong to a switch that is refused when on.
  static const Names kUnused{"name",         "batch_input_shape", "batch_shape",    "input_shape",
                             "input_length", "input_dtype",       "seed",           "autocast",
                             "unroll",       "use_cudnn",         "implementation", "synchronized",
                             "fused",        "renorm_momentum",   "renorm_clipping"};
  Translated translated{class_of(layer)};
  // Its arguments are Python's bytecode.
  if (translated.type == "Lambda") return translated;
  Config& arguments = translated.arguments;
  for (const Config& argument : entry_of(layer, "config", Config::Kind::map).items) {
    if (is_among(argument.key, kUnused)) continue;
    arguments.set(argument.key, translate_argument(argument, version));
  }
  keep_meant_nulls(translated);
  const bool groups_are_meant = translated.type == "GroupNormalization";
  std::erase_if(arguments.items, [&](const Config& argument) {
    return !(groups_are_meant && argument.key == "groups") && says_nothing(argument);
  });
  if (const Config* axis = arguments.find("axis"); axis && axis->items.size() == 1) {
    arguments.set("axis", axis->items[0]);
  }
  adapt_recurrent(translated, version);
  if (version.major == 2) adapt_keras_2(translated, version);
  // Keras 3 leaves the penalties of frozen weights out of the loss.
  if (version.major == 3 && text_of(arguments, "trainable") == "false") {
    std::erase_if(arguments.items, [](const Config& argument) {
      return argument.key.ends_with("_regularizer") && argument.key != "activity_regularizer";
    });
  }
  return translated;
}

}  // namespace trainer::keras
