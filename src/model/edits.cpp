#include "model/edits.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "base/error.h"
#include "model/backbones.h"
#include "model/layer_names.h"

namespace trainer {
namespace {

using EditedLayer = FoundLayer<LayerDescription>;
using Layers = std::vector<EditedLayer>;

Names paths_of(const Layers& layers) {
  Names paths;
  for (const EditedLayer& layer : layers) paths.push_back(layer.path);
  return paths;
}

EditedLayer find_layer(ModelDescription& model, const Config& replacement) {
  const std::string& name = replacement.key;
  const Layers all = all_layers(model);
  if (const auto exact = std::ranges::find(all, name, &EditedLayer::path); exact != all.end()) {
    return *exact;
  }
  Layers named = all;
  std::erase_if(named, [&](const EditedLayer& found) { return found.layer->name != name; });
  if (named.size() == 1) return named[0];
  throw InputError(
      fmt::format("{}: 'replace' names {}, but the model has {} of that name.", replacement.place(),
                  in_quotes(name), named.empty() ? "no layer" : "several layers"),
      named.empty() ? suggest(name, paths_of(all))
                    : "Choose one of " + join(paths_of(named)) + ".");
}

/// Layer types start with a capital letter, and arguments never do.
bool names_a_layer(const Config& value) {
  if (value.is_scalar()) return true;
  return value.items.size() == 1 && !value.items[0].key.empty() &&
         std::isupper(static_cast<unsigned char>(value.items[0].key[0])) != 0;
}

void replace_layer(LayerDescription& layer, const Config& replacement) {
  if (replacement.is_null()) replacement.refuse("a layer, a list of layers or arguments");
  if (replacement.is_map() && !names_a_layer(replacement)) {
    for (const Config& argument : replacement.items) layer.set(argument);
    std::erase_if(layer.settings.items, std::mem_fn(&Config::is_null));
    return;
  }
  LayerNames unused;
  LayerDescription next = LayerDescription::read(
      replacement.is_list() ? Config::scalar("Sequential") : replacement, &unused);
  if (replacement.is_list()) {
    next.set({Config::Kind::list, "", replacement.items, "layers", replacement.origin});
  }
  if (!next.settings.is_map()) next.settings.refuse("followed by named arguments");
  if (next.inputs.names.empty()) next.inputs = layer.inputs;
  const Config* shape = layer.settings.find("input_shape");
  if (shape && !next.settings.find("input_shape")) next.set(*shape);
  next.name = layer.name;
  next.is_named = true;
  next.place = layer.place;
  layer = std::move(next);
}

/// For each layer, whether it fits by itself.
std::vector<bool> fitting(const Layers& layers, const std::string& pattern, const Config& setting) {
  const auto fits = [&](const std::string& text) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  std::vector<bool> chosen(layers.size());
  for (const bool by_type : {false, true}) {
    std::transform(layers.begin(), layers.end(), chosen.begin(), [&](const auto& found) {
      const LayerDescription& layer = *found.layer;
      // An imported module's name also stands for its bare parameters, such as "fc.weight".
      const bool is_part =
          layer.type == "Weight" && fits(layer.name.substr(0, layer.name.rfind('.')));
      return layer.may_be_frozen() &&
             (by_type ? layer.type == pattern : fits(layer.name) || fits(found.path) || is_part);
    });
    if (std::count(chosen.begin(), chosen.end(), true) > 0) return chosen;
  }
  throw InputError(fmt::format("{} has {}, which fits none of the model's layers.",
                               setting.subject(), in_quotes(pattern)),
                   "'trainer plan' lists their names. Name a shared layer by its first use.");
}

std::vector<bool> with_inner_layers(const Layers& layers, std::vector<bool> chosen) {
  for (std::size_t l = 0; l < layers.size(); ++l) {
    if (layers[l].parent && chosen[*layers[l].parent]) chosen[l] = true;
  }
  return chosen;
}

/// A frozen model freezes all within it, so it must hand that down to the layers that stay frozen.
void thaw(const Layers& layers, const std::vector<bool>& chosen) {
  const std::vector<bool> thawed = with_inner_layers(layers, chosen);
  std::vector<bool> frozen;
  for (const auto& found : layers) frozen.push_back(found.layer->is_frozen());
  frozen = with_inner_layers(layers, frozen);
  for (std::size_t l = 0; l < layers.size(); ++l) {
    LayerDescription& layer = *layers[l].layer;
    if (frozen[l] && layer.may_be_frozen()) layer.trainable = thawed[l] || layer.holds_layers();
  }
}

}  // namespace

Names replace_layers(ModelDescription& model, const Config& replacements) {
  if (!replacements.is_map()) {
    replacements.refuse("a map from a layer's name to what stands in for it",
                        "Write it like {lambda_1: {Expression: {formula: x / 255}}}.");
  }
  // A change of one layer's type must not renumber the later ones in a checkpoint.
  for (const EditedLayer& found : all_layers(model)) found.layer->is_named = true;
  Names paths;
  const auto apply = [&](const Config& replacement) {
    const EditedLayer found = find_layer(model, replacement);
    replace_layer(*found.layer, replacement);
    paths.push_back(found.path);
  };
  // A backbone takes other arguments only as one line, and has layers only once written out.
  std::vector<Config> inner;
  for (const Config& replacement : replacements.items) {
    const bool is_there = std::ranges::any_of(all_layers(model), [&](const EditedLayer& found) {
      return found.layer->name == replacement.key || found.path == replacement.key;
    });
    is_there ? apply(replacement) : inner.push_back(replacement);
  }
  expand_backbones(model);
  std::ranges::for_each(inner, apply);
  return paths;
}

std::vector<Config> shapes_by_input(const Config& shapes, std::size_t count) {
  std::vector<Config> given{shapes};
  if (shapes.is_list() && !shapes.items.empty() && shapes.items[0].is_list()) given = shapes.items;
  if (shapes.is_scalar()) {
    std::string text = shapes.text;
    std::erase_if(text, [](char letter) { return letter == '(' || letter == ')'; });
    std::ranges::replace(text, 'x', ',');
    given[0].kind = Config::Kind::list;
    given[0].text.clear();
    for (const std::string& size : split(text, ',')) {
      const bool is_free = size == "none" || size == "null";
      given[0].items.push_back(
          {Config::Kind::scalar, is_free ? "None" : size, {}, shapes.key, shapes.origin});
    }
  }
  if (given.size() == 1) given.resize(count, given[0]);
  if (given.size() != count) shapes.refuse(fmt::format("one shape, or a list of {}", count));
  return given;
}

void set_input_shapes(ModelDescription& model, const Config& shapes) {
  std::vector<Config*> sizes;
  for (LayerDescription& layer : model.layers) {
    const bool is_input = layer.kind == LayerDescription::Kind::input;
    const auto shape =
        std::ranges::find(layer.settings.items, is_input ? "shape" : "input_shape", &Config::key);
    if (shape != layer.settings.items.end() && (is_input || sizes.empty())) {
      sizes.push_back(&*shape);
    }
  }
  const std::vector<Config> given = shapes_by_input(shapes, sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i]->items = given[i].items;
  for (Config* shape : sizes) shape->kind = Config::Kind::list;
}

void freeze_layers(ModelDescription& model, const Config& patterns) {
  const Layers layers = all_layers(model);
  for (const std::string& pattern : patterns.names()) {
    if (pattern.starts_with('!')) {
      thaw(layers, fitting(layers, pattern.substr(1), patterns));
      continue;
    }
    const std::vector<bool> chosen = fitting(layers, pattern, patterns);
    for (std::size_t l = 0; l < layers.size(); ++l) {
      if (chosen[l]) layers[l].layer->trainable = false;
    }
  }
}

void set_rate_factors(ModelDescription& model, const Config& factors) {
  if (!factors.is_map()) {
    factors.refuse("a map from a pattern to a factor", "Write it like {backbone: 0.1}.");
  }
  const Layers layers = all_layers(model);
  for (const Config& factor : factors.items) {
    const auto chosen = with_inner_layers(layers, fitting(layers, factor.key, factors));
    const double value = factor.number(0);
    for (std::size_t l = 0; l < layers.size(); ++l) {
      LayerDescription& layer = *layers[l].layer;
      // A model's factor would multiply those of its layers.
      if (chosen[l] && layer.may_be_frozen() && !layer.holds_layers()) layer.rate_factor = value;
    }
  }
}

void switch_noise_off(ModelDescription& model) {
  for (const auto& found : all_layers(model)) {
    LayerDescription& layer = *found.layer;
    if (!layer.may_be_frozen() || is_batch_norm(layer) || layer.type == "InTrainPhase" ||
        layer.nested.any_layer(is_batch_norm)) {
      continue;
    }
    layer.settings.set("training", Config::scalar("false"));
  }
}

}  // namespace trainer
