#pragma once

// Choosing rows of each sample by their values. The counts are fixed, and so are all shapes.

#include "graph/operations/gather.h"

namespace trainer {

/// Places are floats, which count exactly this far.
inline constexpr std::int64_t kMaxPlaces = std::int64_t{1} << 24;

/// x -> (places, four lists for the passes between)
struct TopK {
  static constexpr Traits kTraits{.name = "top_k", .gradient_outputs = 0};

  static void launch(const Operands& io, kernels::Launcher& launcher);
};

/// (x, places) -> y
struct TakeRows : GatheredTable {
  static constexpr Traits kTraits{.name = "take_rows"};
};

/// The places of the k largest along the last axis, by falling value. Of equals, the first wins.
TensorId top_k(Graph& graph, TensorId x, std::int64_t k);

/// x (batch, rows, ...) at places (batch, k) gives (batch, k, ...).
TensorId take_rows(Graph& graph, TensorId x, TensorId places);

/// As in NumPy: x and the places have one rank, and broadcast on all other axes. A negative place
/// counts from the end, and one beyond the axis gives NaN.
TensorId take_along_axis(Graph& graph, TensorId x, TensorId places, std::size_t axis);

}  // namespace trainer
