#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "graph/graph.h"

namespace trainer {

/// y = dropout(softmax(scale * q k' + bias)) v, over the keys that a query may see.
///
///   q           (batch, windows, queries, heads, width)
///   k           (batch, windows, keys, key_heads, width)
///   v           (batch, windows, keys, key_heads, value_width)
///   mask        (batch, windows, keys), fp32: zero hides a key
///   bias        (batch, windows, heads, queries, keys), fp32, with 1 where it is broadcast
///   y           (batch, windows, queries, heads, value_width)
///   statistics  (2, batch, windows, heads, queries), fp32
///
/// A tensor may have any number of axes in place of `windows`, or none. Head h reads the key head
/// h / (heads / key_heads). A query whose scores are all hidden or minus infinity gives zeros.
///
/// The statistics are a device's note to its own backward pass, from which that makes the
/// probabilities again. There is room for a row's peak and its sum apart, because a bias of -1e9
/// would round the sum out of a log-sum-exp.
struct Attention {
  static constexpr Traits kTraits{.name = "attention"};
  enum class Pass { forward, backward };

  /// The draws are those of `dropout` on the probabilities, in the shape of an unbroadcast bias.
  struct Dropout {
    float rate = 0;
    std::uint32_t stream = 0;
    std::int64_t rows_per_sample = 1;  ///< Of the batch. More where steps are folded into it.
    bool operator==(const Dropout&) const = default;
  };
  /// Each is the scores' size, or 1. A bias always has all keys.
  struct BiasSizes {
    std::int64_t batch = 1, windows = 1, heads = 1, queries = 1;
    bool operator==(const BiasSizes&) const = default;
  };

  Pass pass = Pass::forward;
  DataType type = DataType::f32;
  std::int64_t batch = 0, windows = 1;
  std::int64_t queries = 0, keys = 0;
  std::int64_t heads = 0, key_heads = 0;
  std::int64_t width = 0, value_width = 0;
  float scale = 1;
  bool is_causal = false;  ///< Query i sees the keys 0 to i, whatever the two lengths.
  bool has_mask = false;
  bool has_bias = false;
  bool has_bias_gradient = false;  ///< Only backward can know.
  BiasSizes bias{};
  Dropout dropout{};

  std::int64_t sequences() const { return batch * windows; }
  /// The pairs of a query and a key that causality leaves, in one head.
  std::int64_t visible_pairs() const;
  bool operator==(const Attention&) const = default;

  void differentiate(Backward& backward) const;
};

/// An attention node's tensors, or their memory, by role. What the node lacks is null.
template <class Tensor>
struct AttentionRoles {
  Tensor q{}, k{}, v{}, mask{}, bias{}, step_input{};
  Tensor y{}, statistics{};  ///< Forward writes these, and backward reads them.
  Tensor dy{}, dq{}, dk{}, dv{}, dbias{};
};
AttentionRoles<TensorId> roles_of(const Attention& problem, const Node& node);
AttentionRoles<void*> roles_of(const Attention& problem, const Operands& io);

/// With the shapes above. The mask and the bias may be null.
struct AttentionInputs {
  TensorId query, key, value;
  /// Zero hides. Either (batch, windows..., keys), or with all the axes of a bias.
  TensorId mask{};
  /// (batch, windows..., heads, queries, keys), where any size may be 1.
  TensorId bias{};
};

struct AttentionOptions {
  std::optional<float> scale{};  ///< Default: 1 / sqrt(width).
  bool is_causal = false;
  Attention::Dropout dropout{};
  TensorId step_input{};   ///< For dropout.
  bool adds_mask = false;  ///< The mask joins the bias, even where it only hides keys.
};

/// In the query's type. Shapes that do not fit are refused.
TensorId attention(Graph& graph, const AttentionInputs& inputs, const AttentionOptions& options);

/// Adds the operations that compute an attention node's outputs, in place of the node.
void add_plain_attention(Graph& graph, const Node& node);

/// The graph with the plain definition in place of each attention that `is_served` refuses in
/// either of its passes. The definition makes a layer's scores in each pass, and keeps none.
Graph with_plain_attention(const Graph& graph,
                           const std::function<bool(const Attention&)>& is_served);

}  // namespace trainer
