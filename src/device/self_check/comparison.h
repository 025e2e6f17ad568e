#pragma once

#include <vector>

#include "device/self_check/piece.h"

namespace trainer {

/// A graph that runs a piece and its unfused form, and counts the values in which they differ by
/// more than rounding explains. The counting uses precompiled kernels only, on the device, so the
/// host never holds a tensor.
struct ComparisonGraph {
  Graph graph;
  TensorIds inputs;  ///< They lie in the input region, and so do the piece's results.
  /// The results region has a count for each of those, `kAlignment` apart. It is NaN if one of
  /// their values is, where the unfused one is not.
  std::vector<float> tolerated_counts;

  explicit ComparisonGraph(const Piece& piece);
};

}  // namespace trainer
