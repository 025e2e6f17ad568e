#include "model/layers/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace trainer {
namespace {

constexpr LayerTraits kPlain{};
constexpr LayerTraits kKeepsMask{.keeps_mask = true};
constexpr LayerTraits kScales{.keeps_mask = true, .scales = true};

std::vector<LayerType> list_layer_types() {
  const auto merging = [](const char* name, Merge merge) {
    return LayerType{name, [=](Arguments& arguments) { return merge_layer(arguments, merge); },
                     kPlain, Arity::several};
  };
  std::vector<LayerType> types{
      {"Activation", activation_layer, kKeepsMask},
      merging("Add", Merge::add),
      merging("Average", Merge::average),
      {"BatchNormalization", batch_normalization_layer, kScales},
      {"Bidirectional", bidirectional_layer, kPlain, Arity::any},
      {"CenterCrop", center_crop_layer},
      {"Concatenate", concatenate_layer, kPlain, Arity::several},
      {"Dense", dense_layer, kKeepsMask},
      {"Dot", dot_layer, kPlain, Arity::several},
      {"Dropout", dropout_layer, kKeepsMask},
      {"ELU", rectifier_layer, kKeepsMask},
      {"Embedding", embedding_layer, {.scales = true}},
      {"Expression", expression_layer, {.scales = true}, Arity::any},
      {"Flatten", flatten_layer},
      {"GaussianDropout", gaussian_dropout_layer, kKeepsMask},
      {"GaussianNoise", gaussian_noise_layer, kKeepsMask},
      {"GroupNormalization", group_normalization_layer, kScales},
      {"Identity", identity_layer, kKeepsMask},
      {"LayerNormalization", layer_normalization_layer, kScales},
      {"LeakyReLU", rectifier_layer, kKeepsMask},
      {"Masking", masking_layer},
      {"MaskRCNN", mask_rcnn_layer, {.results = 2}, Arity::any},
      merging("Maximum", Merge::maximum),
      merging("Minimum", Merge::minimum),
      merging("Multiply", Merge::multiply),
      {"Normalization", normalization_layer, kScales},
      {"Permute", permute_layer},
      {"PReLU", prelu_layer, kKeepsMask},
      {"ReLU", rectifier_layer, kKeepsMask},
      {"RepeatVector", repeat_vector_layer},
      {"Rescaling", rescaling_layer, kScales},
      {"Reshape", reshape_layer},
      {"Resizing", resizing_layer},
      {"Softmax", softmax_layer, kKeepsMask},
      merging("Subtract", Merge::subtract),
      {"UnitNormalization", unit_normalization_layer, kScales},
  };
  for (const char* name : {"GRU", "LSTM", "SimpleRNN"}) {
    types.push_back({name, recurrent_layer, kPlain, Arity::any});
  }
  for (const char* name : {"RandomBrightness", "RandomContrast", "RandomCrop", "RandomFlip",
                           "RandomRotation", "RandomTranslation", "RandomZoom"}) {
    types.push_back({name, augmentation_layer});
  }
  const auto add_each_rank = [&](const char* pattern, auto build, auto... options) {
    for (std::size_t rank = 1; rank <= 3; ++rank) {
      types.push_back({fmt::format(fmt::runtime(pattern), rank),
                       [=](Arguments& arguments) { return build(arguments, rank, options...); }});
    }
  };
  add_each_rank("Conv{}D", convolution_layer);
  add_each_rank("Conv{}DTranspose", transposed_layer);
  add_each_rank("DepthwiseConv{}D", depthwise_layer);
  add_each_rank("SeparableConv{}D", separable_layer);
  add_each_rank("MaxPooling{}D", pooling_layer, Pool::max);
  add_each_rank("AveragePooling{}D", pooling_layer, Pool::average);
  add_each_rank("GlobalMaxPooling{}D", global_pooling_layer, Pool::max);
  add_each_rank("GlobalAveragePooling{}D", global_pooling_layer, Pool::average);
  add_each_rank("Cropping{}D", cropping_layer);
  add_each_rank("ZeroPadding{}D", zero_padding_layer);
  add_each_rank("UpSampling{}D", up_sampling_layer);
  add_each_rank("SpatialDropout{}D", spatial_dropout_layer);
  return types;
}

const std::vector<LayerType>& layer_types() {
  static const std::vector<LayerType> kTypes = list_layer_types();
  return kTypes;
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

const LayerType* known_layer_type(const std::string& name) {
  const auto type = std::ranges::find(layer_types(), without_alias(name), &LayerType::name);
  return type == layer_types().end() ? nullptr : &*type;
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
  for (const LayerType& type : layer_types()) known.push_back(type.name);
  if (!nearest(arguments.name(), known)) refuse("docs/layers.md lists those that there are.");
  arguments.refuse_name(known);
}

}  // namespace trainer
