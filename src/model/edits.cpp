#include "model/edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "base/error.h"
#include "model/backbones.h"
#include "model/found_layers.h"
#include "model/layer_list.h"
#include "model/spelling.h"

namespace trainer {
namespace {

Names paths_of(const std::vector<FoundLayer>& layers) {
  Names paths;
  for (const FoundLayer& layer : layers) paths.push_back(layer.path);
  return paths;
}

FoundLayer find_layer(Config& definition, const Config& replacement) {
  const std::string& name = replacement.key;
  const std::vector<FoundLayer> all = all_layers(definition);
  if (const auto exact = std::ranges::find(all, name, &FoundLayer::path); exact != all.end()) {
    return *exact;
  }
  std::vector<FoundLayer> named = all;
  std::erase_if(named, [&](const FoundLayer& layer) { return layer.name != name; });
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

void replace_layer(const FoundLayer& layer, const Config& replacement) {
  if (replacement.is_null()) replacement.refuse("a layer, a list of layers or arguments");
  Config& old_arguments = arguments_of(*layer.spelling);
  if (replacement.is_map() && !names_a_layer(replacement)) {
    for (const Config& argument : replacement.items) old_arguments.set(argument.key, argument);
    std::erase_if(old_arguments.items, std::mem_fn(&Config::is_null));
    return;
  }
  Config spelling = replacement;
  if (replacement.is_list()) {
    spelling = Config::scalar("Sequential");
    spelling.origin = replacement.origin;
    arguments_of(spelling).set("layers", replacement);
  }
  Config& arguments = arguments_of(spelling);
  if (!arguments.is_map()) arguments.refuse("followed by named arguments");
  for (const char* key : {"inputs", "input_shape"}) {
    const Config* kept = old_arguments.find(key);
    if (kept && !arguments.find(key)) arguments.set(key, *kept);
  }
  // It stands where the old layer stood, as far as messages are concerned.
  spelling.origin = layer.spelling->origin;
  *layer.spelling = std::move(spelling);
}

/// A change of one layer's type must not renumber the later ones.
void write_names(Config& definition) {
  for (const FoundLayer& layer : all_layers(definition)) {
    Config& arguments = arguments_of(*layer.spelling);
    // Its layers are found again, as adding an argument may have moved them.
    if (!arguments.is_map() || arguments.find("name")) continue;
    const bool holds_layers = arguments.find("layers") || arguments.find("layer");
    arguments.set("name", Config::scalar(layer.name));
    if (holds_layers) return write_names(definition);
  }
}

}  // namespace

Names replace_layers(Config& definition, const Config& replacements) {
  if (!replacements.is_map()) {
    replacements.refuse("a map from a layer's name to what stands in for it",
                        "Write it like {lambda_1: {Expression: {formula: x / 255}}}.");
  }
  write_names(definition);
  Names paths;
  const auto apply = [&](const Config& replacement) {
    const FoundLayer layer = find_layer(definition, replacement);
    replace_layer(layer, replacement);
    arguments_of(*layer.spelling).set("name", Config::scalar(layer.name));
    paths.push_back(layer.path);
  };
  // A backbone takes other arguments only as one line, and has layers only once written out.
  std::vector<Config> inner;
  for (const Config& replacement : replacements.items) {
    const bool is_there = std::ranges::any_of(all_layers(definition), [&](const FoundLayer& layer) {
      return layer.name == replacement.key || layer.path == replacement.key;
    });
    is_there ? apply(replacement) : inner.push_back(replacement);
  }
  definition = with_backbones_expanded(std::move(definition));
  std::ranges::for_each(inner, apply);
  return paths;
}

void set_input_shapes(Config& definition, const Config& shapes) {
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
  std::vector<Config*> sizes;
  for (Config& spelling : layers_of(definition).items) {
    const bool is_input = layer_type_name(Arguments(spelling, "layer")) == "InputLayer";
    if (!spelling.is_map() || !(is_input || sizes.empty())) continue;
    Config* shape = entry_of(spelling.items[0], is_input ? "shape" : "input_shape");
    if (shape) sizes.push_back(shape);
  }
  if (given.size() == 1) given.resize(sizes.size(), given[0]);
  if (given.size() != sizes.size()) {
    shapes.refuse(fmt::format("one shape, or a list of {}", sizes.size()));
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i]->items = given[i].items;
  for (Config* shape : sizes) shape->kind = Config::Kind::list;
}

}  // namespace trainer
