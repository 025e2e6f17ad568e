#include "model/layers/registry.h"

#include <fmt/format.h>

#include <map>

namespace trainer {
namespace {

std::map<std::string, LayerType>& layer_types() {
  static std::map<std::string, LayerType> types;
  return types;
}

void register_layer(const LayerType& type) {
  ensure(layer_types().emplace(type.name, type).second, "no two layer types have one name");
}

/// Keras also accepts Convolution2D, MaxPool2D and GlobalAvgPool2D.
std::string without_alias(std::string name) {
  using Alias = std::pair<std::string_view, std::string_view>;
  for (const Alias& alias : {Alias{"Convolution", "Conv"}, {"Avg", "Average"}}) {
    const std::size_t at = name.find(alias.first);
    if (at != std::string::npos) name.replace(at, alias.first.size(), alias.second);
  }
  const std::size_t pool = name.find("Pool");
  if (pool != std::string::npos && pool + 6 == name.size()) name.insert(pool + 4, "ing");
  return name;
}

}  // namespace

LayerRegistration::LayerRegistration(std::initializer_list<const char*> names,
                                     Layer (*build)(Arguments&), LayerTraits traits, Arity arity) {
  for (const char* name : names) register_layer({name, build, traits, arity});
}

LayerRegistration::LayerRegistration(const char* pattern, Layer (*build)(Arguments&, std::size_t),
                                     LayerTraits traits, Arity arity) {
  for (std::size_t rank = 1; rank <= 3; ++rank) {
    register_layer({fmt::format(fmt::runtime(pattern), rank),
                    [=](Arguments& arguments) { return build(arguments, rank); }, traits, arity});
  }
}

const LayerType* known_layer_type(const std::string& name) {
  const auto type = layer_types().find(without_alias(name));
  return type == layer_types().end() ? nullptr : &type->second;
}

LayerTraits traits_of_layer(const std::string& name) {
  const LayerType* type = known_layer_type(name);
  return type ? type->traits : LayerTraits{};
}

const LayerType& find_layer_type(const Arguments& arguments) {
  if (const LayerType* type = known_layer_type(arguments.name())) return *type;
  const auto refuse = [&](const std::string& remedy) {
    throw InputError(
        fmt::format("{}: unknown layer {}.", arguments.place(), in_quotes(arguments.name())),
        remedy);
  };
  for (const char* activation : {"relu", "softmax", "sigmoid", "tanh", "gelu", "silu"}) {
    if (arguments.is(activation)) {
      refuse(fmt::format("Write Activation: {{activation: {}}}.", activation));
    }
  }
  if (arguments.is("Lambda")) refuse("Write what it does as Expression: {formula: x / 255}.");
  Names known{"Input",    "Reuse",    "Sequential", "TimeDistributed",
              "ResNet18", "ResNet34", "ResNet50"};
  for (const auto& type : layer_types()) known.push_back(type.first);
  if (!nearest(arguments.name(), known)) refuse("docs/layers.md lists those that there are.");
  arguments.refuse_name(known);
}

}  // namespace trainer
