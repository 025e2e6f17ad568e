#include "model/layers/registry.h"

#include <fmt/format.h>

#include <vector>

namespace trainer {
namespace {

std::vector<LayerType> list_layer_types() {
  std::vector<LayerType> types{
      {"Activation", activation_layer},
      {"Add", add_layer, true},
      {"BatchNormalization", batch_normalization_layer},
      {"Concatenate", concatenate_layer, true},
      {"Dense", dense_layer},
      {"Dropout", dropout_layer},
      {"Flatten", flatten_layer},
      {"Rescaling", rescaling_layer},
  };
  const auto add_each_rank = [&](const char* stem, auto build, auto... options) {
    for (std::size_t rank = 1; rank <= 3; ++rank) {
      types.push_back({fmt::format("{}{}D", stem, rank),
                       [=](Arguments& arguments) { return build(arguments, rank, options...); }});
    }
  };
  add_each_rank("Conv", convolution_layer);
  add_each_rank("MaxPooling", pooling_layer, Pool::max);
  add_each_rank("AveragePooling", pooling_layer, Pool::average);
  add_each_rank("GlobalMaxPooling", global_pooling_layer, Pool::max);
  add_each_rank("GlobalAveragePooling", global_pooling_layer, Pool::average);
  return types;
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

const LayerType& find_layer_type(const Arguments& arguments) {
  static const std::vector<LayerType> kTypes = list_layer_types();
  const std::string name = without_alias(arguments.name());
  Names known{"Input"};
  for (const LayerType& type : kTypes) {
    if (type.name == name) return type;
    known.push_back(type.name);
  }
  for (const char* activation : {"relu", "softmax", "sigmoid", "tanh"}) {
    if (!arguments.is(activation)) continue;
    throw InputError(fmt::format("{}: unknown layer {}.", arguments.place(), in_quotes(name)),
                     fmt::format("Write Activation: {{activation: {}}}.", activation));
  }
  arguments.refuse_name(known);
}

}  // namespace trainer
