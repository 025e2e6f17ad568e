#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "base/config.h"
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
  bool is_linear = false;  ///< It is a dense or convolution layer's, without an activation.
};

/// A network of layers, checked: every name is known and every shape fits. As in Keras, its
/// variables do not depend on its inputs' free sizes.
class Model {
 public:
  /// A list of layers, each of which reads the one before it unless it names its `inputs`. Or a
  /// map with such a list as `layers`, and the names of its `outputs`.
  explicit Model(Config definition);

  const Config& definition() const { return definition_; }
  const std::vector<ModelInput>& inputs() const { return inputs_; }
  const std::vector<ModelOutput>& outputs() const { return outputs_; }
  /// In the order of their first use.
  const Variables& variables() const { return variables_; }
  std::size_t layer_count() const { return layers_.size() - inputs_.size(); }
  std::int64_t parameter_count() const;
  bool has_free_sizes() const;
  /// Whether a batch norm takes statistics of the batch in training.
  bool has_batch_statistics() const { return has_batch_statistics_; }
  /// Whether an activity penalty grows with the batch.
  bool sums_activity() const { return sums_activity_; }
  const std::optional<OwnObjective>& own_objective() const { return own_objective_; }

  /// Each call's shapes, with kFree where they follow a free size.
  const std::vector<LayerShapes>& describe() const { return layers_; }
  // These take one sample's shape for each input, and refuse sizes that the layers cannot take.
  std::vector<LayerShapes> describe(const std::vector<Shape>& input_shapes) const;
  std::vector<Shape> output_shapes(const std::vector<Shape>& input_shapes) const;

  Lowered lower(Graph& graph, const Mode& mode) const;

 private:
  struct Probe;
  Probe probe(std::int64_t free_size) const;
  std::vector<Probe> probes() const;

  Config definition_;
  Network network_;
  std::vector<ModelInput> inputs_;
  std::vector<ModelOutput> outputs_;
  Variables variables_;
  std::vector<LayerShapes> layers_;
  bool has_batch_statistics_ = false;
  bool sums_activity_ = false;
  std::optional<OwnObjective> own_objective_;
};

}  // namespace trainer
