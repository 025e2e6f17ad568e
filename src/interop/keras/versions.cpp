#include "interop/keras/versions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "interop/keras/json.h"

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
    in_layers("3.16.0", "3.16.1", "LSTM GRU SimpleRNN RNN Bidirectional TimeDistributed",
              "keeps_mask", "false", Concerns::masked),

    in_layers("2.0", "3.10", "MultiHeadAttention GroupQueryAttention GroupedQueryAttention",
              "masked_queries", "mean", Concerns::masked),
    in_layers("3.10", kNoEnd, "MultiHeadAttention", "takes_masks", "true", Concerns::masked),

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

/// A Flatten fixes the size unless a global pooling comes right before it, and so does a nested
/// model that was built for the crop.
bool takes_any_image_size(const ModelDescription& model, const Config& crop) {
  const auto is_pooling = [](const LayerDescription& layer) {
    return layer.type == "GlobalAveragePooling2D" || layer.type == "GlobalMaxPooling2D";
  };
  bool follows_pooling = false;
  const auto fixes_size = [&](const LayerDescription& layer) {
    if (layer.name.empty()) return false;
    const bool is_pooled = std::exchange(follows_pooling, is_pooling(layer));
    if (const Config* shape = layer.settings.find("shape"); shape && shape->items.size() == 3) {
      return std::ranges::count(shape->items, text_of(crop, "height"), &Config::text) > 0 &&
             std::ranges::count(shape->items, text_of(crop, "width"), &Config::text) > 0;
    }
    return layer.type == "Flatten" && !is_pooled;
  };
  return model.any_layer(is_pooling) && !model.any_layer(fixes_size);
}

bool masks_zero(const Config& value) {
  return value.key == "mask_zero" && value.is_scalar() && value.boolean();
}

bool takes_attention_mask(const LayerDescription& layer) {
  return layer.settings.find("attention_mask") != nullptr;
}

class FormulaSetter {
 public:
  FormulaSetter(const ModelDescription& model, const Version& version)
      : model_(model), has_masks_(has_masks(model)) {
    const Version earliest = version.earliest.empty() ? version : Version::parse(version.earliest);
    for (const Difference& row : kDifferences) {
      const bool is_in_latest = holds_in(row, version);
      const bool is_open = is_in_latest != holds_in(row, earliest);
      if (row.behaviour != Behaviour::layer_argument || !(is_in_latest || is_open)) continue;
      rows_.push_back({&row, is_in_latest, is_open});
    }
  }

  void visit(LayerDescription& layer) {
    for (LayerDescription& inner : layer.nested.layers) visit(inner);
    if (layer.kind == LayerDescription::Kind::model) return;
    for (const auto& [row, applies, is_open] : rows_) {
      if (!is_about(*row, layer.type) || !concerns(row->concerns, layer)) continue;
      if (applies) layer.set({Config::Kind::scalar, row->value, {}, row->argument, layer.place});
      if (!is_open) continue;
      open_.push_back(
          {layer.name, is_mask_argument(row->argument) ||
                           is_among(row->argument, {"inference", "half_pixel_centers"})});
    }
  }

  const std::vector<OpenFormula>& open() const { return open_; }

 private:
  struct Row {
    const Difference* difference;
    bool applies, is_open;
  };

  bool concerns(Concerns which, const LayerDescription& layer) const {
    const auto is_weight_penalty = [](const Config& value) {
      return value.key.ends_with("_regularizer") && value.key != "activity_regularizer";
    };
    switch (which) {
      case Concerns::all: return true;
      case Concerns::masked: return has_masks_;
      case Concerns::frozen: return layer.is_frozen();
      case Concerns::bilinear: return text_of(layer.settings, "interpolation") == "bilinear";
      case Concerns::holding_batch_norm: return layer.nested.any_layer(is_batch_norm);
      case Concerns::weight_penalty:
        return layer.type != "TimeDistributed" && holds(layer.settings, is_weight_penalty);
      case Concerns::activity_penalty:
        return layer.settings.find("activity_regularizer") ||
               layer.type == "ActivityRegularization";
      case Concerns::any_image_size: return takes_any_image_size(model_, layer.settings);
    }
    return false;
  }

  const ModelDescription& model_;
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

std::vector<OpenFormula> set_formulas(ModelDescription& model, const Version& version) {
  FormulaSetter setter(model, version);
  for (LayerDescription& layer : model.layers) setter.visit(layer);
  return setter.open();
}

bool is_formula_argument(const std::string& key) {
  return !key.empty() && std::ranges::any_of(kDifferences, [&](const Difference& row) {
    return key == row.argument;
  });
}

bool is_mask_argument(const std::string& key) {
  return key == "masks" || key == "skips_masked" || key == "keeps_mask" ||
         key == "masked_queries" || key == "takes_masks";
}

std::string formula_argument(const std::string& type, const std::string& key,
                             const Version& version) {
  for (const Difference& row : kDifferences) {
    if (key == row.argument && is_about(row, type) && holds_in(row, version)) return row.value;
  }
  return "";
}

bool has_masks(const ModelDescription& model) {
  return model.any_layer([](const LayerDescription& layer) {
    return layer.type == "Masking" || takes_attention_mask(layer) ||
           std::ranges::any_of(layer.settings.items, masks_zero);
  });
}

bool has_masks(const Config& saved_model) {
  return holds(saved_model, [](const Config& value) {
    return masks_zero(value) || (value.key == "class_name" && value.text == "Masking");
  });
}

}  // namespace trainer::keras
