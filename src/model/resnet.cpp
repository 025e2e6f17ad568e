#include "model/resnet.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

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
Config setting_of(const Value& value) {
  return Config::scalar(fmt::format("{}", value));
}

/// Each layer reads the one before it, unless `next_inputs_` says otherwise.
class ResNetWriter {
 public:
  /// A message about any of the layers names the backbone's line, `place`.
  explicit ResNetWriter(std::string place) : place_(std::move(place)) {}

  ModelDescription take(Names outputs = {}) {
    return {std::move(layers_), {std::move(outputs), place_}};
  }
  std::string last() const { return layers_.back().name; }

  void add(const char* type, const std::string& name, const Entries& settings = {}) {
    layers_.push_back({.type = type,
                       .name = name,
                       .is_named = true,
                       .place = place_,
                       .inputs = {std::exchange(next_inputs_, {}), place_},
                       .settings = {.kind = Config::Kind::map, .key = type, .origin = place_}});
    for (auto [key, value] : settings) {
      if (value.origin.empty()) value.origin = place_;
      layers_.back().settings.set(key, std::move(value));
    }
  }

  void normalization(double white) {
    Config scale = Config::list();
    Config offset = Config::list();
    for (std::size_t c = 0; c < kMeans.size(); ++c) {
      scale.items.push_back(setting_of(static_cast<float>(1 / (white * kDeviations[c]))));
      offset.items.push_back(setting_of(static_cast<float>(-kMeans[c] / kDeviations[c])));
    }
    add("Rescaling", "normalize", {{"scale", scale}, {"offset", offset}});
  }

  void stem(std::int64_t width) {
    convolution("conv1", width, 7, 2);
    batch_norm("bn1");
    add("ReLU", "act1");
    // After a ReLU, zeros win no maximum that they should lose.
    add("ZeroPadding2D", "maxpool.pad", {{"padding", setting_of(1)}});
    add("MaxPooling2D", "maxpool", {{"pool_size", setting_of(3)}, {"strides", setting_of(2)}});
  }

  void block(const std::string& prefix, std::int64_t width, int stride, bool is_bottleneck) {
    struct Step {
      std::int64_t filters;
      int size, stride;
    };
    const auto steps = is_bottleneck
                           ? std::vector<Step>{{width, 1, 1}, {width, 3, stride}, {4 * width, 1, 1}}
                           : std::vector<Step>{{width, 3, stride}, {width, 3, 1}};
    const std::string input = last();
    // The shortcut comes first, so that the sum can be the epilogue of the last batch norm.
    if (stride > 1 || channels_ != steps.back().filters) {
      convolution(prefix + "downsample.conv", steps.back().filters, 1, stride);
      batch_norm(prefix + "downsample.bn");
      next_inputs_ = {input};
    }
    const std::string shortcut = last();
    for (std::size_t s = 1; s <= steps.size(); ++s) {
      const Step& step = steps[s - 1];
      convolution(fmt::format("{}conv{}", prefix, s), step.filters, step.size, step.stride);
      batch_norm(fmt::format("{}bn{}", prefix, s));
      if (s == steps.size()) {
        next_inputs_ = {last(), shortcut};
        add("Add", prefix + "add");
      }
      add("ReLU", fmt::format("{}act{}", prefix, s));
    }
  }

 private:
  /// With a stride, Keras's `same` pads the end more than the start. PyTorch pads both alike.
  void convolution(const std::string& name, std::int64_t filters, int size, int stride) {
    if (stride > 1 && size > 1) {
      add("ZeroPadding2D", name + ".pad", {{"padding", setting_of(size / 2)}});
    }
    add("Conv2D", name,
        {{"filters", setting_of(filters)},
         {"kernel_size", setting_of(size)},
         stride > 1 ? Entries::value_type{"strides", setting_of(stride)}
                    : Entries::value_type{"padding", setting_of("same")},
         {"use_bias", setting_of(false)},
         {"kernel_initializer", setting_of("he_normal")}});
    channels_ = filters;
  }

  /// `fused` makes the moving variance the unbiased one, as PyTorch's is.
  void batch_norm(const std::string& name) {
    add("BatchNormalization", name,
        {{"momentum", setting_of(0.9)},
         {"epsilon", setting_of(1e-5)},
         {"fused", setting_of(true)}});
  }

  std::string place_;
  std::vector<LayerDescription> layers_;
  Names next_inputs_;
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
             {{"units", setting_of(arguments.integer("classes", 1000, 1))},
              {"activation", activation ? *activation : setting_of("softmax")}});
}

}  // namespace

bool is_resnet(std::string_view type) {
  return std::ranges::count(kDepths, type, &Depth::type) > 0;
}

ModelDescription describe_resnet(Arguments& arguments) {
  constexpr std::int64_t kWidest = 4096;
  const Depth& depth = *std::ranges::find(kDepths, arguments.name(), &Depth::type);
  const Config* given_width = arguments.find("width");
  const std::int64_t width = given_width ? given_width->integer(1, kWidest) : 64;

  ResNetWriter writer(arguments.place());
  if (arguments.boolean("normalize", true)) {
    const Config* white = arguments.find("white");
    writer.normalization(white ? white->number(1e-6) : 255);
  } else {
    refuse_unused(arguments, {"white"}, "with normalize: false");
  }
  writer.stem(width);
  Names stages;
  for (std::size_t stage = 0; stage < depth.blocks.size(); ++stage) {
    for (int block = 0; block < depth.blocks[stage]; ++block) {
      writer.block(fmt::format("layer{}.{}.", stage + 1, block), width << stage,
                   stage > 0 && block == 0 ? 2 : 1, depth.has_bottlenecks);
    }
    stages.push_back(writer.last());
  }

  const bool is_pyramid = arguments.boolean("pyramid", false);
  if (arguments.boolean("include_top", !is_pyramid)) {
    if (is_pyramid) refuse_unused(arguments, {"pyramid"}, "with include_top: true");
    add_top(arguments, writer);
  } else if (is_pyramid) {
    refuse_unused(arguments, {"classes", "classifier_activation", "pooling"}, "with pyramid: true");
    return writer.take(stages);
  } else {
    refuse_unused(arguments, {"classes", "classifier_activation"}, "with include_top: false");
    const std::size_t pool = arguments.choice("pooling", {"None", "avg", "max"});
    if (pool == 1) writer.add("GlobalAveragePooling2D", "global_pool");
    if (pool == 2) writer.add("GlobalMaxPooling2D", "global_pool");
  }
  return writer.take();
}

}  // namespace trainer
