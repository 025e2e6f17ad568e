#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/operations/collective.h"
#include "model/variable.h"

namespace trainer {

class Lowering;

/// All that a layer does: it adds operations to a graph. It refuses inputs that do not fit with an
/// InputError whose cause continues the sentence "layer 'x' ...".
using Layer = std::function<TensorId(Lowering&, const TensorIds& inputs)>;

/// One use of a layer in a model. Calls with the same name share their variables.
struct LayerCall {
  std::string name;
  std::string type;
  std::string place;
  Layer layer;                      ///< Empty for an input.
  Shape input_shape;                ///< Of an input's samples.
  std::vector<std::size_t> inputs;  ///< Earlier calls.
  bool trainable = true;
  float rate_factor = 1;
};

/// Which of a model's programs is being built.
struct Mode {
  bool training = false;
  BatchShare share;
  DataType activations = DataType::f32;
};

/// A model in a graph. Its sources have no location yet.
struct Lowered {
  TensorIds inputs;
  TensorId step_input;
  TensorId output;
  Variables variables;
  TensorIds values;     ///< One for each variable.
  TensorIds proposals;  ///< For each statistic, its value after this step; null for the others.
};

/// What a layer sees while it lowers itself.
class Lowering {
 public:
  static Lowered lower(const std::vector<LayerCall>& calls, Graph& graph, const Mode& mode);

  Graph& graph() const { return graph_; }
  const Mode& mode() const { return mode_; }
  bool trainable() const { return call_->trainable; }

  /// x in the type that this layer computes in. The last layer's is fp32, as Keras advises.
  TensorId in_compute_type(TensorId x);

  TensorId weight(const std::string& name, const Shape& shape, const Initializer& initializer,
                  const Regularizer& regularizer = {});
  TensorId statistic(const std::string& name, const Shape& shape, const Initializer& initializer);
  /// Moves a statistic towards `observed`, provided that the step is applied.
  void average_into(TensorId statistic, TensorId observed, double momentum);

  TensorId step_input() const { return result_.step_input; }
  std::uint32_t next_random_stream();

 private:
  Lowering(Graph& graph, const Mode& mode) : graph_(graph), mode_(mode) {}
  TensorId run(const LayerCall& call, const TensorIds& earlier);
  TensorId declare(Variable variable);

  Graph& graph_;
  Mode mode_;
  Lowered result_;
  const LayerCall* call_ = nullptr;
  bool is_last_ = false;
  std::uint32_t random_operations_ = 0;
};

}  // namespace trainer
