// ScaledDotProductAttention: y = dropout(softmax(scale * query key' + bias)) value, for each head.
// It has no weights. Its inputs are the first three of these, and the others that it says it uses.
//
//   query  (batch, windows..., queries, heads, width)
//   key    (batch, windows..., keys, key heads, width)
//   value  (batch, windows..., keys, key heads, value width)
//   mask   (batch, windows..., keys), or like a bias
//   bias   (batch, windows..., heads, queries, keys), with 1 on any axis
//   y      (batch, windows..., queries, heads, value width)

#include <fmt/format.h>

#include "model/layers/attention/attend.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer scaled_dot_product_attention_layer(Arguments& arguments) {
  AttendOptions options{.is_causal = arguments.boolean("causal", false),
                        .dropout = static_cast<float>(arguments.fraction("dropout", 0))};
  if (const Config* scale = arguments.find("scale"); scale && !scale->is_null()) {
    options.scale = static_cast<float>(scale->number());
  }
  const bool uses_mask = arguments.boolean("use_mask", false);
  const bool uses_bias = arguments.boolean("use_bias", false);
  Names roles{"query", "key", "value"};
  if (uses_mask) roles.emplace_back("mask");
  if (uses_bias) roles.emplace_back("bias");

  return [=](Lowering& lowering, const TensorIds& inputs) {
    if (inputs.size() != roles.size()) {
      throw InputError(fmt::format("has {}, but takes {}: {}.",
                                   counted(std::ssize(inputs), "input"), roles.size(), join(roles)),
                       "List them in that order. A mask needs use_mask, and a bias use_bias.");
    }
    const auto unrepeated = [&](TensorId x) {
      return lowering.single_of(x) ? lowering.single_of(x) : x;
    };
    return attend(lowering,
                  {inputs[0], inputs[1], inputs[2], uses_mask ? unrepeated(inputs[3]) : TensorId{},
                   uses_bias ? unrepeated(inputs.back()) : TensorId{}},
                  options);
  };
}

const LayerRegistration kScaledDotProductAttentionLayer({"ScaledDotProductAttention"},
                                                        scaled_dot_product_attention_layer,
                                                        {.needs_batch = true}, Arity::any);

}  // namespace
}  // namespace trainer
