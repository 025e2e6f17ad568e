#pragma once

// The loops over one tile. Each is compiled for every instruction set, and chosen once.

#include "graph/fused_group.h"
#include "kernels/values.h"

namespace trainer {

/// An argument's values. A mask of zero repeats the first grain.
struct TileArgument {
  const float* values = nullptr;
  unsigned mask = 0;
};

struct TileLoops {
  /// For this processor.
  static const TileLoops& get();

  // These round `count` up to whole grains.
  using Apply = void (*)(const TileArgument* arguments, float* result, int count);
  std::array<Apply, std::size(kernels::kScalarOps)> apply;
  void (*spread)(const float* narrow, int height, int block, float* result);

  // These touch nothing beyond `count`.
  void (*load)(kernels::Values from, int count, float* result);
  void (*store)(const float* values, int count, kernels::Values to);
  /// One of each of the following for a sum, and one for a maximum.
  std::array<void (*)(const float* values, int rows, int columns, float* result), 2> reduce_rows;
  std::array<void (*)(const float* values, int count, float* totals), 2> accumulate;
};

}  // namespace trainer
