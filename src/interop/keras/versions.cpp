#include "interop/keras/versions.h"

#include <algorithm>
#include <array>

#include "interop/keras/json.h"
#include "model/layer_list.h"
#include "model/spelling.h"

namespace trainer::keras {
namespace {

/// Which of the layers of its types a difference concerns.
enum class Concerns {
  all,
  masked,  ///< Those in a model with masks.
  frozen,
  bilinear,
  holding_batch_norm,
  weight_penalty,
  activity_penalty,
  any_image_size,  ///< Those in a model whose other layers take images of any size.
};

struct Difference {
  Behaviour behaviour;
  const char* from;
  const char* until;  ///< The first version without it.
  const char* layers = "";
  const char* argument = "";
  const char* value = "";
  Concerns concerns = Concerns::all;
};

constexpr Difference in_layers(const char* from, const char* until, const char* layers,
                               const char* argument, const char* value,
                               Concerns concerns = Concerns::all) {
  return {Behaviour::layer_argument, from, until, layers, argument, value, concerns};
}

// The Keras that was a package of its own, 2.0 to 2.3.1, comes before all of TensorFlow's.
constexpr const char* kTensorFlow = "2.0-tf";
constexpr const char* kTensorFlow113 = "2.2.4-tf1.13";
constexpr const char* kTensorFlow115 = "2.2.4-tf1.15";
constexpr const char* kTensorFlow20 = "2.2.4-tf";
constexpr const char* kTensorFlow22 = "2.3.0-tf";
constexpr const char* kNoEnd = "4.0";
constexpr const char* kAnyLayer = "*";
constexpr const char* kMerging = "Add Subtract Multiply Average Maximum Minimum Concatenate";
constexpr const char* kBatchNorm = "BatchNormalization";

/// The bounds are those in the source of each release.
constexpr auto kDifferences = std::to_array<Difference>({
    {Behaviour::gentle_hard_sigmoid, "2.0", "3.0"},
    in_layers("2.0", kTensorFlow115, "UpSampling2D", "half_pixel_centers", "false",
              Concerns::bilinear),
    in_layers("2.0", "2.7", "RandomCrop", "inference", "resize_then_crop"),
    in_layers("2.7", "3.6", "RandomCrop", "inference", "resize"),
    in_layers("3.6", "3.8", "RandomCrop", "inference", "corner"),
    // Where the later layers need the crop's size, these versions cannot predict at all.
    in_layers("3.8", kNoEnd, "RandomCrop", "inference", "whole", Concerns::any_image_size),

    in_layers("2.0", "3.0", kMerging, "masks", "all", Concerns::masked),
    in_layers("3.0", "3.4", kMerging, "keeps_mask", "false", Concerns::masked),
    in_layers("3.4", kNoEnd, "Multiply Maximum Minimum", "skips_masked", "true", Concerns::masked),
    in_layers("2.0", "3.0", "Rescaling Normalization Identity", "keeps_mask", "false",
              Concerns::masked),
    in_layers("3.16.0", "3.16.1", "LSTM GRU SimpleRNN Bidirectional TimeDistributed", "keeps_mask",
              "false", Concerns::masked),

    in_layers("2.0", "2.12", kBatchNorm, "uses_mask", "false", Concerns::masked),
    in_layers("3.0", "3.0.2", kBatchNorm, "uses_mask", "false", Concerns::masked),
    in_layers("2.2", "3.0", kBatchNorm, "fused", "true"),
    in_layers("2.1.4", kTensorFlow, kBatchNorm, "unbiased", "true"),
    in_layers("2.0", kTensorFlow20, kBatchNorm, "frozen_statistics", "batch", Concerns::frozen),
    in_layers("2.0", "3.0", "TimeDistributed", "statistics", "all_steps",
              Concerns::holding_batch_norm),

    in_layers("2.0", kTensorFlow113, kAnyLayer, "activity_reduction", "sum",
              Concerns::activity_penalty),
    in_layers("3.0", "3.14", kAnyLayer, "activity_reduction", "sum", Concerns::activity_penalty),
    in_layers("3.0", kNoEnd, kAnyLayer, "penalize_frozen", "false", Concerns::weight_penalty),

    {Behaviour::loss_counts_masked_steps, "2.3.0", kTensorFlow},
    {Behaviour::loss_counts_masked_steps, kTensorFlow113, "2.11"},
    {Behaviour::tversky_swaps_its_weights, "3.3", "3.16"},
    {Behaviour::accuracy_follows_the_loss, "2.0", kTensorFlow22},
    {Behaviour::clipnorm_is_global, "2.0", kTensorFlow},

    {Behaviour::overrules_training_argument, "3.0", kNoEnd},
    {Behaviour::initial_state_hides_mask, "3.0", kNoEnd},
    {Behaviour::takes_logits_of_any_activation, "2.4", kNoEnd},
    {Behaviour::restarts_moving_statistics, "2.1.3", "2.3.0"},
});

bool holds_in(const Difference& difference, const Version& version) {
  return version.order() >= Version::parse(difference.from).order() &&
         version.order() < Version::parse(difference.until).order();
}

bool is_about(const Difference& difference, const std::string& type) {
  const Names types = split(difference.layers, ' ');
  return is_among(type, types) || is_among(kAnyLayer, types);
}

/// By its type, or else it would count a layer that is named so.
bool is_layer(const Config& value, std::string_view type) {
  return value.key == type || (value.text == type && value.key != "name");
}

/// A Flatten fixes the size unless a global pooling comes right before it, and so does a nested
/// model that was built for the crop.
bool takes_any_image_size(const Config& definition, const Config& crop) {
  const auto is_pooling = [](const Config& value) {
    return is_layer(value, "GlobalAveragePooling2D") || is_layer(value, "GlobalMaxPooling2D");
  };
  const Config* previous = nullptr;
  const auto fixes_size = [&](const Config& value) {
    if (value.key == "shape" && value.items.size() == 3) {
      return std::ranges::count(value.items, text_of(crop, "height"), &Config::text) > 0 &&
             std::ranges::count(value.items, text_of(crop, "width"), &Config::text) > 0;
    }
    if (!value.is_map() || !value.find("name")) return false;
    const Config* before = std::exchange(previous, &value);
    return value.key == "Flatten" && !(before && is_pooling(*before));
  };
  return holds(definition, is_pooling) && !holds(definition, fixes_size);
}

class FormulaSetter {
 public:
  FormulaSetter(const Config& definition, const Version& version)
      : definition_(definition), has_masks_(has_masks(definition)) {
    const Version earliest = version.earliest.empty() ? version : Version::parse(version.earliest);
    for (const Difference& row : kDifferences) {
      const bool is_in_latest = holds_in(row, version);
      const bool is_open = is_in_latest != holds_in(row, earliest);
      if (row.behaviour != Behaviour::layer_argument || !(is_in_latest || is_open)) continue;
      rows_.push_back({&row, is_in_latest, is_open});
    }
  }

  void visit(Config& spelling) {
    const std::string type = layer_type_name(Arguments(spelling, "layer"));
    Config& arguments = arguments_of(spelling);
    if (Config* layers = entry_of(arguments, "layers")) {
      for (Config& layer : layers->items) visit(layer);
      return;
    }
    if (Config* inner = entry_of(arguments, "layer"); inner && type == "TimeDistributed") {
      visit(*inner);
    }
    for (const auto& [row, applies, is_open] : rows_) {
      if (!is_about(*row, type) || !concerns(row->concerns, type, arguments)) continue;
      if (applies) arguments.set(row->argument, Config::scalar(row->value));
      if (!is_open) continue;
      open_.push_back({text_of(arguments, "name"),
                       is_mask_argument(row->argument) ||
                           is_among(row->argument, {"inference", "half_pixel_centers"})});
    }
    if (!arguments.items.empty()) return;
    spelling.text = arguments.key;
    spelling.kind = Config::Kind::scalar;
    spelling.items.clear();
  }

  const std::vector<OpenFormula>& open() const { return open_; }

 private:
  struct Row {
    const Difference* difference;
    bool applies, is_open;
  };

  bool concerns(Concerns which, const std::string& type, const Config& arguments) const {
    const auto is_weight_penalty = [](const Config& value) {
      return value.key.ends_with("_regularizer") && value.key != "activity_regularizer";
    };
    switch (which) {
      case Concerns::all: return true;
      case Concerns::masked: return has_masks_;
      case Concerns::frozen: return text_of(arguments, "trainable") == "false";
      case Concerns::bilinear: return text_of(arguments, "interpolation") == "bilinear";
      case Concerns::holding_batch_norm:
        return holds(arguments, [](const Config& value) { return is_layer(value, kBatchNorm); });
      case Concerns::weight_penalty:
        return type != "TimeDistributed" && holds(arguments, is_weight_penalty);
      case Concerns::activity_penalty: return arguments.find("activity_regularizer") != nullptr;
      case Concerns::any_image_size: return takes_any_image_size(definition_, arguments);
    }
    return false;
  }

  const Config& definition_;
  bool has_masks_;
  std::vector<Row> rows_;
  std::vector<OpenFormula> open_;
};

}  // namespace

bool has(const Version& version, Behaviour behaviour) {
  return std::ranges::any_of(kDifferences, [&](const Difference& row) {
    return row.behaviour == behaviour && holds_in(row, version);
  });
}

std::vector<OpenFormula> set_formulas(Config& definition, const Version& version) {
  FormulaSetter setter(definition, version);
  for (Config& layer : layers_of(definition).items) setter.visit(layer);
  return setter.open();
}

bool is_formula_argument(const std::string& key) {
  return !key.empty() && std::ranges::any_of(kDifferences, [&](const Difference& row) {
    return key == row.argument;
  });
}

bool is_mask_argument(const std::string& key) {
  return key == "masks" || key == "skips_masked" || key == "keeps_mask";
}

std::string formula_argument(const std::string& type, const std::string& key,
                             const Version& version) {
  for (const Difference& row : kDifferences) {
    if (key == row.argument && is_about(row, type) && holds_in(row, version)) return row.value;
  }
  return "";
}

bool has_masks(const Config& model) {
  return holds(model, [](const Config& value) {
    return (value.key == "mask_zero" && value.is_scalar() && value.boolean()) ||
           is_layer(value, "Masking");
  });
}

}  // namespace trainer::keras
