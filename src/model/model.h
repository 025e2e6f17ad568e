#pragma once

#include <string>
#include <vector>

#include "base/config.h"
#include "model/lowering.h"

namespace trainer {

struct ModelInput {
  std::string name;
  Shape shape;  ///< Of one sample.
};

/// A network of layers, checked: every name is known and every shape fits.
class Model {
 public:
  static constexpr std::size_t kMaxLayers = 10'000;

  /// A list of layers. Each reads the one before it, unless it names its `inputs`.
  explicit Model(Config layers);

  const Config& definition() const { return definition_; }
  const std::vector<ModelInput>& inputs() const { return inputs_; }
  /// Of one sample.
  const Shape& output_shape() const { return output_shape_; }
  /// In the order of their first use.
  const Variables& variables() const { return variables_; }
  std::size_t layer_count() const { return calls_.size() - inputs_.size(); }
  std::int64_t parameter_count() const;
  /// Whether the last operation is a softmax or a sigmoid.
  bool gives_probabilities() const { return gives_probabilities_; }

  Lowered lower(Graph& graph, const Mode& mode) const {
    return Lowering::lower(calls_, graph, mode);
  }

 private:
  Config definition_;
  std::vector<LayerCall> calls_;
  std::vector<ModelInput> inputs_;
  Shape output_shape_;
  Variables variables_;
  bool gives_probabilities_ = false;
};

}  // namespace trainer
