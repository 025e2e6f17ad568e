#pragma once

// A model as its author describes it, whether in YAML, Keras or ONNX. A job's edits, backbones and
// exports work on this. A layer's own settings are checked when it is built, after the edits, since
// an edit may be what mends them.

#include <functional>
#include <optional>

#include "base/arguments.h"

namespace trainer {

inline constexpr std::size_t kMaxLayers = 10'000;
/// The name of the input that a first layer's `input_shape` stands for.
inline constexpr const char* kImpliedInput = "input_layer";

class LayerNames;
struct LayerDescription;
using LayerTest = std::function<bool(const LayerDescription&)>;

/// Outputs of earlier layers: "lstm", or "lstm:1" for its second one.
struct Connections {
  Names names;
  std::string place;
};

struct ModelDescription {
  /// A list of layer configs, or a map with such a list as `layers`.
  static ModelDescription read(const Config& config);
  /// For a checkpoint or a job file. Two configs that describe one model come out alike.
  Config to_config() const;

  /// Whether a layer at any depth passes, wrapped ones included. They are tried in order.
  bool any_layer(const LayerTest& test) const;

  std::vector<LayerDescription> layers;
  Connections outputs;  ///< None for those of the last layer.
  /// The inputs and outputs whose arrays hold the channels first. Layers, losses and transforms
  /// have them last all the same: arrays are turned on the way.
  Names channels_first;
  std::string place;
  /// Where an imported model's arrays lie in its variables: see interop/torch/state_dict.h.
  Config state_dict;
  /// Its name among the networks of a checkpoint that it was taken from.
  std::string network;
};

struct LayerDescription {
  enum class Kind { plain, input, reuse, model, wrapper };

  /// `names` are those of its list so far. A layer within another has no list, and so no name.
  static LayerDescription read(const Config& config, LayerNames* names = nullptr);
  Config to_config() const;

  /// Takes one argument of a layer config, other than its name. A null one unsets a field.
  void set(const Config& argument);
  /// Its settings and whether it trains, for the layer to read and check.
  Arguments arguments() const;

  bool is_frozen() const { return !trainable.value_or(true); }
  /// An input has no weights, and a reused layer is trained as its first use says.
  bool may_be_frozen() const { return kind != Kind::input && kind != Kind::reuse; }
  /// Whether it is a nested model, or wraps one.
  bool holds_layers() const {
    return kind == Kind::model ||
           (kind == Kind::wrapper && !nested.layers.empty() && nested.layers[0].holds_layers());
  }

  Kind kind = Kind::plain;
  std::string type;       ///< Keras's class name; as written, where it is unknown.
  std::string name;       ///< As given, or as Keras would number it.
  bool is_named = false;  ///< Its config states the name.
  std::string place;
  Connections inputs;  ///< None for the layer before it.
  std::optional<bool> trainable;
  std::optional<double> rate_factor;
  ModelDescription nested;  ///< A model's layers, or the one in a wrapper.
  Config settings;          ///< All other arguments. Its key is the type as written.
};

inline bool is_batch_norm(const LayerDescription& layer) {
  return layer.type == "BatchNormalization";
}

/// "encoder/conv2d". Either part may be empty.
inline std::string layer_path(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner.empty() ? outer + inner : outer + "/" + inner;
}

template <class Layer>
struct FoundLayer {
  Layer* layer;
  std::string path;
  std::optional<std::size_t> parent;  ///< The position of the model round it.
};

/// The named layers at any depth, const if the model is. A nested model comes before its layers.
template <class Description>
auto all_layers(Description& model) {
  std::vector<FoundLayer<std::remove_reference_t<decltype(model.layers[0])>>> found;
  const auto visit = [&](auto& self, Description& list, std::optional<std::size_t> parent) -> void {
    for (auto& layer : list.layers) {
      const bool is_wrapped = layer.name.empty();
      if (!is_wrapped) {
        found.push_back({&layer, (parent ? found[*parent].path + "/" : "") + layer.name, parent});
      }
      self(self, layer.nested, is_wrapped ? parent : found.size() - 1);
    }
  };
  visit(visit, model, std::nullopt);
  return found;
}

}  // namespace trainer
