// Embedding: y = embeddings[x]. With `mask_zero`, later layers skip the steps where x is 0.
//
//   x           (batch, ...), whole numbers below input_dim
//   embeddings  (input_dim, output_dim)
//   y           (batch, ..., output_dim)
//
// CategoryEncoding: x's indices as one-hot rows, or along x's last axis whether or how often each
// occurs.
//
// Masking: later layers skip the steps whose features all equal `mask_value`. Those become 0.

#include "graph/inspection.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/gather.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

constexpr std::int64_t kLargestIndex = 1 << 24;  // Indices are floats.

/// Tells the inputs whose steps make up x that the loader must leave this value as it is.
void declare_padding(Lowering& lowering, TensorId x, float value) {
  if (const auto origin = lowering.origin_of(x)) {
    lowering.use_of(*origin).padding = (value - origin->offset) / origin->scale;
    return;
  }
  const Node* node = lowering.graph().producer(x);
  if (!node) return;
  const Operation& operation = node->operation;
  if (!operation.traits().is_view && !operation.is<ops::Concatenate, ops::Slice>()) return;
  for (const TensorId part : node->inputs) declare_padding(lowering, part, value);
}

Layer embedding_layer(Arguments& arguments) {
  const Shape shape{arguments.require("input_dim").integer(1, kLargestIndex),
                    arguments.require("output_dim").integer(1)};
  const WeightArguments embeddings =
      main_weight(arguments, "embeddings", Initializer::uniform(-0.05, 0.05));
  const bool masks_zero = arguments.boolean("mask_zero", false);
  arguments.find("input_length");  // The input's shape says the same.

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId indices = as_indices(lowering, inputs[0], shape[0]);
    // A constant may be any number that a formula needs, so it is not rounded.
    const DataType type = embeddings.is_constant ? DataType::f32 : lowering.compute_type();
    const TensorId y = gather_rows(graph, embeddings.declare(lowering, shape), indices, type);
    if (masks_zero) lowering.set_mask(y, binary(graph, ScalarOp::not_equal, indices, 0.0F));
    return y;
  };
}

Layer category_encoding_layer(Arguments& arguments) {
  enum class Output { multi_hot, one_hot, count };
  const std::int64_t tokens = arguments.require("num_tokens").integer(1, kLargestIndex);
  const auto output =
      static_cast<Output>(arguments.choice("output_mode", {"multi_hot", "one_hot", "count"}));

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    Shape shape = graph.shape(inputs[0]);
    if (output != Output::one_hot) require_rank(shape, 1, "(..., indices)");
    TensorId y = one_hot(graph, as_indices(lowering, inputs[0], tokens), tokens);
    if (output != Output::one_hot) {
      y = reduce(graph, output == Output::count ? Reduction::sum : Reduction::maximum, y,
                 {shape.size() - 1});
    } else if (shape.size() == 1 || shape.back() != 1) {
      return y;
    }
    shape.back() = tokens;
    return reshape(graph, y, shape);
  };
}

Layer masking_layer(Arguments& arguments) {
  const auto mask_value = static_cast<float>(arguments.number("mask_value", 0));
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    require_rank(input, 1, "(steps, features)");
    declare_padding(lowering, inputs[0], mask_value);
    const TensorId differs =
        binary(graph, ScalarOp::not_equal, stop_gradient(graph, inputs[0]), mask_value);
    const TensorId kept = reduce(graph, Reduction::maximum, differs, {input.size() - 1});
    const TensorId y = multiply(graph, inputs[0], kept);
    lowering.set_mask(y, reshape(graph, kept, {input.begin(), input.end() - 1}));
    return y;
  };
}

const LayerRegistration kEmbeddingLayer({"Embedding"}, embedding_layer, {.scales = true});
const LayerRegistration kCategoryEncodingLayer({"CategoryEncoding"}, category_encoding_layer,
                                               {.scales = true});
const LayerRegistration kMaskingLayer({"Masking"}, masking_layer);

}  // namespace
}  // namespace trainer
