#pragma once

// A model as calls of layers, before any shape is known.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/tensor.h"
#include "model/description.h"
#include "model/variable.h"

namespace trainer {

class Lowering;

inline constexpr std::size_t kMaxSampleRank = 6;

/// The arguments that belong to one call of a layer, so that a Reuse has its own.
inline const Names kCallArguments{"attention_mask", "use_causal_mask", "return_attention_scores"};

struct LayerOutputs {
  LayerOutputs(TensorId only) : tensors{only} {}            // NOLINT(google-explicit-constructor)
  LayerOutputs(TensorIds all) : tensors(std::move(all)) {}  // NOLINT(google-explicit-constructor)

  TensorIds tensors;
};

/// All that a layer does: it adds operations to a graph. It refuses inputs that do not fit with an
/// InputError whose cause continues the sentence "layer 'x' ...".
using Layer = std::function<LayerOutputs(Lowering&, const TensorIds& inputs)>;

/// One output of an earlier call.
struct Port {
  std::size_t call = 0;
  std::size_t output = 0;
};

/// What Lowering does for a layer, beside calling it.
struct LayerTraits {
  bool keeps_mask = false;    ///< Its first input's mask is also its output's.
  bool scales = false;        ///< It brings raw values to a range of its own.
  bool is_recurrent = false;  ///< Its inputs after the first are initial states.
  /// Equal samples may give unequal results, or it looks at the whole batch.
  bool needs_batch = false;
  bool names_inputs = false;  ///< Keras takes them as query, value and key, and not as a list.
  bool is_source = false;     ///< It has no inputs.
  bool reshapes = false;      ///< It may take only multiples of a small number.
  std::size_t results = 1;  ///< How many outputs it gives a model that ends in it, and names none.
};

/// One use of a layer in a model.
struct LayerCall {
  std::string name;
  /// The name of its variables: its own, or that of the layer which it reuses. After a '/', it is a
  /// path from the outermost model.
  std::string owner;
  std::string type;
  std::string place;
  Layer layer;        ///< Empty for an input.
  Shape input_shape;  ///< Of an input's samples.
  LayerTraits traits;
  std::vector<Port> inputs;  ///< None for a nested model's first layer, which reads all of its own.
  Names weight_inputs;       ///< The weights that its last inputs give, in place of variables.
  bool trainable = true;
  std::optional<bool> training;
  float rate_factor = 1;
  Regularizer activity;
  bool may_go_unread = false;
  bool sums_activity = false;    ///< Over the batch, where the default is its mean.
  bool penalizes_frozen = true;  ///< A frozen weight's regularizer counts in the loss.
};

struct Network {
  std::vector<LayerCall> calls;
  std::vector<Port> outputs;
};

/// Builds the layers and connects them. It refuses all layers that are wrong at once.
Network build_network(const ModelDescription& model);

}  // namespace trainer
