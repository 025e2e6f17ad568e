#pragma once

// What the attention layers share.

#include <optional>

#include "graph/operations/neural/attention.h"
#include "model/lowering.h"

namespace trainer {

struct AttendOptions {
  std::optional<float> scale{};  ///< Default: 1 / sqrt(width).
  bool is_causal = false;
  float dropout = 0;  ///< Of the probabilities, and only in training.
};

/// Attention in the layer's compute type.
TensorId attend(Lowering& lowering, AttentionInputs inputs, const AttendOptions& options);

// Masks hold 1 or 0, and broadcast. A null one hides nothing.

TensorId both_masks(Graph& graph, TensorId a, TensorId b);
/// (queries, keys), with 1 where a key lies at most so far behind its query, and ahead of it.
TensorId band_mask(Graph& graph, std::int64_t queries, std::int64_t keys, std::int64_t behind,
                   std::int64_t ahead);
/// The softmax over the keys that the mask leaves, in fp32. It is uniform where none is left.
TensorId masked_softmax(Graph& graph, TensorId scores, TensorId mask);

}  // namespace trainer
