#include "model/resnet.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace trainer {
namespace {

struct Depth {
  std::string_view type;
  std::array<int, 4> blocks;  ///< In each stage.
  bool has_bottlenecks;
};

constexpr auto kDepths = std::to_array<Depth>({
    {"ResNet18", {2, 2, 2, 2}, false},
    {"ResNet34", {3, 4, 6, 3}, false},
    {"ResNet50", {3, 4, 6, 3}, true},
});

// Of ImageNet's red, green and blue, where white is 1.
constexpr std::array kMeans{0.485, 0.456, 0.406};
constexpr std::array kDeviations{0.229, 0.224, 0.225};

using Entries = std::vector<std::pair<std::string, Config>>;

template <class Value>
Config spelt(const Value& value) {
  return Config::scalar(fmt::format("{}", value));
}

Config map_of(const Entries& entries) {
  Config map = Config::map();
  for (const auto& [key, value] : entries) map.set(key, value);
  return map;
}

/// Each layer reads the one before it, unless `read` says otherwise.
class ResNetWriter {
 public:
  Config take() { return std::move(layers_); }
  const std::string& last() const { return last_; }

  void add(const char* type, const std::string& name, Entries arguments = {}) {
    arguments.insert(arguments.begin(), {"name", spelt(name)});
    if (!sources_.items.empty()) arguments.emplace_back("inputs", sources_);
    sources_.items.clear();
    layers_.items.push_back(map_of({{type, map_of(arguments)}}));
    last_ = name;
  }

  void normalization(double white) {
    Config scale = Config::list();
    Config offset = Config::list();
    for (std::size_t c = 0; c < kMeans.size(); ++c) {
      scale.items.push_back(spelt(static_cast<float>(1 / (white * kDeviations[c]))));
      offset.items.push_back(spelt(static_cast<float>(-kMeans[c] / kDeviations[c])));
    }
    add("Rescaling", "normalize", {{"scale", scale}, {"offset", offset}});
  }

  void stem(std::int64_t width) {
    convolution("conv1", width, 7, 2);
    batch_norm("bn1");
    add("ReLU", "act1");
    // After a ReLU, zeros win no maximum that they should lose.
    add("ZeroPadding2D", "maxpool.pad", {{"padding", spelt(1)}});
    add("MaxPooling2D", "maxpool", {{"pool_size", spelt(3)}, {"strides", spelt(2)}});
  }

  void block(const std::string& prefix, std::int64_t width, int stride, bool is_bottleneck) {
    struct Step {
      std::int64_t filters;
      int size, stride;
    };
    const auto steps = is_bottleneck
                           ? std::vector<Step>{{width, 1, 1}, {width, 3, stride}, {4 * width, 1, 1}}
                           : std::vector<Step>{{width, 3, stride}, {width, 3, 1}};
    const std::string input = last_;
    // The shortcut comes first, so that the sum can be the ending of the last batch norm.
    if (stride > 1 || channels_ != steps.back().filters) {
      convolution(prefix + "downsample.conv", steps.back().filters, 1, stride);
      batch_norm(prefix + "downsample.bn");
      read({input});
    }
    const std::string shortcut = last_;
    for (std::size_t s = 1; s <= steps.size(); ++s) {
      const Step& step = steps[s - 1];
      convolution(fmt::format("{}conv{}", prefix, s), step.filters, step.size, step.stride);
      batch_norm(fmt::format("{}bn{}", prefix, s));
      if (s == steps.size()) {
        read({last_, shortcut});
        add("Add", prefix + "add");
      }
      add("ReLU", fmt::format("{}act{}", prefix, s));
    }
  }

 private:
  void read(const Names& names) {
    for (const std::string& name : names) sources_.items.push_back(spelt(name));
  }

  /// With a stride, Keras's `same` pads the end more than the start. PyTorch pads both alike.
  void convolution(const std::string& name, std::int64_t filters, int size, int stride) {
    if (stride > 1 && size > 1) add("ZeroPadding2D", name + ".pad", {{"padding", spelt(size / 2)}});
    add("Conv2D", name,
        {{"filters", spelt(filters)},
         {"kernel_size", spelt(size)},
         stride > 1 ? Entries::value_type{"strides", spelt(stride)}
                    : Entries::value_type{"padding", spelt("same")},
         {"use_bias", spelt(false)},
         {"kernel_initializer", spelt("he_normal")}});
    channels_ = filters;
  }

  /// `fused` makes the moving variance the unbiased one, as PyTorch's is.
  void batch_norm(const std::string& name) {
    add("BatchNormalization", name,
        {{"momentum", spelt(0.9)}, {"epsilon", spelt(1e-5)}, {"fused", spelt(true)}});
  }

  Config layers_ = Config::list();
  Config sources_ = Config::list();
  std::string last_;
  std::int64_t channels_ = 0;
};

void refuse_unused(Arguments& arguments, const Names& keys, const char* reason) {
  for (const std::string& key : keys) {
    if (const Config* value = arguments.find(key)) {
      throw InputError(fmt::format("{} has no effect {}.", value->subject(), reason),
                       "Remove one of the two.");
    }
  }
}

void add_top(Arguments& arguments, ResNetWriter& writer) {
  refuse_unused(arguments, {"pooling"}, "without include_top: false");
  const Config* activation = arguments.find("classifier_activation");
  writer.add("GlobalAveragePooling2D", "global_pool");
  writer.add("Dense", "fc",
             {{"units", spelt(arguments.integer("classes", 1000, 1))},
              {"activation", activation ? *activation : spelt("softmax")}});
}

}  // namespace

bool is_resnet(std::string_view type) {
  return std::ranges::count(kDepths, type, &Depth::type) > 0;
}

Config resnet_definition(Arguments& arguments) {
  constexpr std::int64_t kWidest = 4096;
  const Depth& depth = *std::ranges::find(kDepths, arguments.name(), &Depth::type);
  const Config* given_width = arguments.find("width");
  const std::int64_t width = given_width ? given_width->integer(1, kWidest) : 64;

  ResNetWriter writer;
  if (arguments.boolean("normalize", true)) {
    const Config* white = arguments.find("white");
    writer.normalization(white ? white->number(1e-6) : 255);
  } else {
    refuse_unused(arguments, {"white"}, "with normalize: false");
  }
  writer.stem(width);
  Config stages = Config::list();
  for (std::size_t stage = 0; stage < depth.blocks.size(); ++stage) {
    for (int block = 0; block < depth.blocks[stage]; ++block) {
      writer.block(fmt::format("layer{}.{}.", stage + 1, block), width << stage,
                   stage > 0 && block == 0 ? 2 : 1, depth.has_bottlenecks);
    }
    stages.items.push_back(spelt(writer.last()));
  }

  const bool is_pyramid = arguments.boolean("pyramid", false);
  if (arguments.boolean("include_top", !is_pyramid)) {
    if (is_pyramid) refuse_unused(arguments, {"pyramid"}, "with include_top: true");
    add_top(arguments, writer);
  } else if (is_pyramid) {
    refuse_unused(arguments, {"classes", "classifier_activation", "pooling"}, "with pyramid: true");
    return map_of({{"layers", writer.take()}, {"outputs", stages}});
  } else {
    refuse_unused(arguments, {"classes", "classifier_activation"}, "with include_top: false");
    const std::size_t pool = arguments.choice("pooling", {"None", "avg", "max"});
    if (pool == 1) writer.add("GlobalAveragePooling2D", "global_pool");
    if (pool == 2) writer.add("GlobalMaxPooling2D", "global_pool");
  }
  return map_of({{"layers", writer.take()}});
}

std::string timm_name(std::string_view variable) {
  using Renaming = std::pair<std::string_view, std::string_view>;
  constexpr auto kArrays = std::to_array<Renaming>({{"/kernel", ".weight"},
                                                    {"/bias", ".bias"},
                                                    {"/gamma", ".weight"},
                                                    {"/beta", ".bias"},
                                                    {"/moving_mean", ".running_mean"},
                                                    {"/moving_variance", ".running_var"}});
  const std::size_t slash = std::min(variable.find('/'), variable.size());
  const auto* array = std::ranges::find(kArrays, variable.substr(slash), &Renaming::first);
  if (array == kArrays.end()) return "";
  std::string layer(variable.substr(0, slash));
  // timm numbers these two. Here they say what they are, so that "*bn*" fits every batch norm.
  for (const Renaming& part : {Renaming{"downsample.conv", "0"}, {"downsample.bn", "1"}}) {
    if (layer.ends_with(part.first)) layer.replace(layer.rfind('.') + 1, layer.size(), part.second);
  }
  return layer.append(array->second);
}

}  // namespace trainer
