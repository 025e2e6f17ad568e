#pragma once

// Arguments and checks that several layers share.

#include <optional>
#include <string>

#include "model/layers/data_format.h"
#include "model/layers/named_activation.h"
#include "model/layers/registry.h"

namespace trainer {

/// A weight's `<name>_initializer`, `<name>_regularizer` and `<name>_constraint`.
struct WeightArguments {
  WeightArguments(Arguments& arguments, std::string weight_name, const Initializer& fallback);
  TensorId declare(Lowering& lowering, const Shape& shape) const;

  std::string name;
  Initializer initializer;
  Regularizer regularizer;
  Constraint constraint;
  bool is_constant = false;
};

/// A layer's kernel or table, which never trains if the layer says `constant`.
WeightArguments main_weight(Arguments& arguments, std::string name, const Initializer& fallback);

/// The end of a dense or convolution layer: activation(x + bias).
class BiasAndActivation {
 public:
  explicit BiasAndActivation(Arguments& arguments);
  TensorId apply(Lowering& lowering, TensorId x) const;
  /// x has its channels last, and the result has them where the format says.
  TensorId apply(Lowering& lowering, TensorId x, const DataFormat& format) const;

 private:
  TensorId declare_bias(Lowering& lowering, TensorId x) const;

  NamedActivation activation_;
  bool use_bias_;
  WeightArguments bias_;
};

Initializer read_initializer(Arguments& arguments, const std::string& key,
                             const Initializer& fallback);
Regularizer read_regularizer(Arguments& layer_arguments, const std::string& key);

/// Sizes, of which a null one is kFree.
Shape read_shape(const Config& value);

/// One size for all spatial axes, or a list with one for each.
Shape read_sizes(const Config& value, std::size_t rank, std::int64_t least = 1);
Shape read_sizes(Arguments& arguments, const std::string& key, const Shape& fallback);

/// One of Keras's axes or a list of them, as written.
Shape read_axes(Arguments& arguments, const std::string& key, const Shape& fallback);
std::int64_t read_axis(Arguments& arguments);

/// A Keras axis, which counts the batch and may be negative.
std::size_t resolve_axis(std::int64_t axis, const Shape& input);
/// In order, and each once.
Axes resolve_axes(const Shape& axes, const Shape& input);

/// The input's sizes on `axes`, and 1 on all others.
Shape sizes_along(const Shape& input, const Axes& axes);
/// The input's sizes on `axes` alone, or (1) for none.
Shape sizes_of(const Shape& input, const Axes& axes);

/// Refuses samples with fewer axes.
void require_rank(const Shape& input, std::size_t least, const char* needed);

/// Refuses the inputs of a merging layer, and lists their shapes.
[[noreturn]] void refuse_shapes(const Graph& graph, const TensorIds& inputs,
                                const std::string& rule);

/// Where a merging layer's inputs have different masks, Keras 3 keeps a step that any of them
/// keeps, and Keras 2 one that all of them keep.
inline bool needs_all_masks(Arguments& arguments) {
  return arguments.choice("masks", {"any", "all"}) == 1;
}

/// Null where nothing is masked.
TensorId merge_masks(Lowering& lowering, const TensorIds& inputs, bool needs_all);

/// The mask with a last axis of size 1, to multiply with.
TensorId mask_column(Graph& graph, TensorId mask);

/// Tells the loader that x holds indices below `limit`, if x is one of the model's inputs.
TensorId as_indices(Lowering& lowering, TensorId x, std::int64_t limit);

/// x over its Euclidean length along the axes.
TensorId to_unit_length(Graph& graph, TensorId x, const Axes& axes);

Layer center_crop_layer(Arguments& arguments);
/// What a RandomCrop does outside training.
Layer random_crop_layer(Arguments& arguments);

}  // namespace trainer
