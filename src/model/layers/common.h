#pragma once

// Arguments and checks that several layers share.

#include <optional>
#include <string>

#include "graph/operations/activation.h"
#include "graph/window.h"
#include "model/layers/registry.h"

namespace trainer {

/// Keras's activations. Softmax is apart, because it is not element-wise.
struct NamedActivation {
  Activation kind = Activation::linear;
  bool is_softmax = false;

  static NamedActivation parse(const Config* name);
  TensorId apply(Graph& graph, TensorId x, TensorId bias = {}) const;
};

/// A weight's `<name>_initializer` and `<name>_regularizer`.
struct WeightArguments {
  WeightArguments(Arguments& arguments, std::string weight_name, const Initializer& fallback);
  TensorId declare(Lowering& lowering, const Shape& shape) const;

  std::string name;
  Initializer initializer;
  Regularizer regularizer;
};

/// The end of a dense or convolution layer: activation(x + bias).
class BiasAndActivation {
 public:
  explicit BiasAndActivation(Arguments& arguments);
  TensorId apply(Lowering& lowering, TensorId x) const;

 private:
  NamedActivation activation_;
  bool use_bias_;
  WeightArguments bias_;
};

Initializer read_initializer(Arguments& arguments, const std::string& key,
                             const Initializer& fallback);

/// One size for all spatial axes, or a list with one for each.
Shape read_sizes(const Config& value, std::size_t rank);
Shape read_sizes(Arguments& arguments, const std::string& key, const Shape& fallback);

Padding read_padding(Arguments& arguments);
void require_channels_last(Arguments& arguments);

/// Refuses anything but (batch, `rank` spatial axes, channels).
void require_spatial_rank(const Shape& input, std::size_t rank);

/// A Keras axis, which counts the batch and may be negative.
std::size_t resolve_axis(std::int64_t axis, const Shape& input);

/// Refuses the inputs of a merging layer, and lists their shapes.
[[noreturn]] void refuse_shapes(const Graph& graph, const TensorIds& inputs,
                                const std::string& rule);

}  // namespace trainer
