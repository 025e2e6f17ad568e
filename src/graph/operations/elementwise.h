#pragma once

#include "graph/graph.h"

namespace trainer {

struct Add {
  static constexpr Traits kTraits{.name = "add", .in_place = true};
  float weight_a, weight_b;

  void launch(const Operands& io, kernels::Launcher& device) const;
  void differentiate(Backward& backward) const;
};

struct ChannelSums {
  static constexpr Traits kTraits{.name = "channel_sums"};

  static void launch(const Operands& io, kernels::Launcher& device);
};

TensorId fill(Graph& graph, const TensorSpec& spec, float value);

/// x * scale + offset
TensorId affine(Graph& graph, TensorId x, float scale, float offset = 0);

/// x * scale, in another type.
TensorId convert(Graph& graph, TensorId x, DataType type, float scale);

/// x itself, if it has the type already.
TensorId cast(Graph& graph, TensorId x, DataType type);

/// a * weight_a + b * weight_b, for tensors of one shape, in a's type.
TensorId add(Graph& graph, TensorId a, TensorId b, float weight_a = 1, float weight_b = 1);

/// The fp32 sum over every axis but the last. It has no gradient.
TensorId channel_sums(Graph& graph, TensorId x);

/// Makes x's value appear at `location`: by having it computed there, or else by a copy.
void store(Graph& graph, TensorId x, Location location);

/// Adds x to the fp32 values at `location`.
void accumulate(Graph& graph, TensorId x, Location location);

}  // namespace trainer
