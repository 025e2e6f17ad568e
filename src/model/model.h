#pragma once

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "model/description.h"
#include "model/lowering.h"

namespace trainer {

struct ModelInput : InputUse {
  std::string name;
  Shape shape;  ///< Of one sample. It may hold kFree.
};

struct ModelOutput {
  std::string name;
  Shape shape;  ///< Of one sample, with kFree where it follows a free size of an input.
  bool gives_probabilities = false;  ///< The last operation is a softmax or a sigmoid.
  bool ends_in_sigmoid = false;
  double least = -INFINITY, most = INFINITY;  ///< What its last operation can give.
  bool is_linear = false;       ///< It is a dense or convolution layer's, without an activation.
  bool channels_first = false;  ///< In arrays. `shape` has them last.
};

/// A network of layers, checked: every name is known and every shape fits. As in Keras, its
/// variables do not depend on its inputs' free sizes.
class Model {
 public:
  explicit Model(ModelDescription description);
  explicit Model(const Config& config) : Model(ModelDescription::read(config)) {}

  /// For calls that no list of layers describes. The description only says how arrays are laid out.
  Model(ModelDescription description, Network network);

  /// For deep supervision: the largest output becomes the only one, and the others its side
  /// outputs.
  Model deeply_supervised() const;

  /// With its backbones written out.
  const ModelDescription& description() const { return description_; }
  const Network& network() const { return network_; }
  const std::vector<ModelInput>& inputs() const { return inputs_; }
  const std::vector<ModelOutput>& outputs() const { return outputs_; }
  /// Their places among the network's outputs, from the largest to the smallest.
  std::span<const std::size_t> side_outputs() const {
    return std::span(outputs_by_size_).subspan(outputs_by_size_.empty() ? 0 : 1);
  }
  std::size_t main_output() const { return outputs_by_size_.at(0); }
  /// In the order of their first use.
  const Variables& variables() const { return lowered_.variables; }
  std::size_t layer_count() const { return lowered_.layers.size() - inputs_.size(); }
  std::int64_t parameter_count() const;
  bool has_free_sizes() const;
  /// A size that the layers take on all free axes at once.
  std::int64_t fitting_size() const { return fitting_size_; }
  /// One sample's shape for each input, with that size on its free axes.
  std::vector<Shape> fitting_shapes() const { return shapes_with(fitting_size_); }
  /// Whether a batch norm takes statistics of the batch in training.
  bool has_batch_statistics() const { return lowered_.has_batch_statistics; }
  /// Whether an activity penalty grows with the batch.
  bool sums_activity() const { return lowered_.sums_activity; }
  const std::optional<OwnObjective>& own_objective() const { return lowered_.own_objective; }
  /// Whether it is several networks, and the losses of their phases.
  bool has_phases() const { return lowered_.has_phases; }
  bool draws_samples() const { return static_cast<bool>(lowered_.samples); }

  /// Each call's shapes, with kFree where they follow a free size.
  const std::vector<LayerShapes>& describe() const { return lowered_.layers; }
  // These take one sample's shape for each input, and refuse sizes that the layers cannot take.
  std::vector<LayerShapes> describe(const std::vector<Shape>& input_shapes) const;
  std::vector<Shape> output_shapes(const std::vector<Shape>& input_shapes) const;

  Lowered lower(Graph& graph, const Mode& mode) const;

 private:
  struct Probe;
  void examine();
  std::vector<Shape> shapes_with(std::int64_t free_size) const;
  Probe probe(std::int64_t free_size) const;
  Probe first_probe_from(std::int64_t least) const;
  std::vector<Probe> probes() const;

  ModelDescription description_;
  Network network_;
  std::vector<ModelInput> inputs_;
  std::vector<ModelOutput> outputs_;
  std::vector<std::size_t> outputs_by_size_;  ///< Empty without deep supervision.
  Lowered lowered_;  ///< Of a graph that is gone, so its tensors mean nothing.
  std::int64_t fitting_size_ = 0;
};

inline bool is_channels_first(const Model& model, const std::string& input_or_output) {
  return is_among(input_or_output, model.description().channels_first);
}

/// Sets kFree on each axis where the two differ.
void free_where_different(std::vector<Shape>& shapes, const std::vector<Shape>& others);

}  // namespace trainer
