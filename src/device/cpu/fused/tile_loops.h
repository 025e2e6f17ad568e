#pragma once

// The loops over one tile. Each is compiled for every instruction set, and chosen once.

#include "device/cpu/fused/chain.h"
#include "graph/fused_group.h"

namespace trainer {

/// A loop asks for a cache line from each of these for each grain that it computes. So the next
/// tile arrives while this one is worked on.
using Prefetches = std::array<const void*, 2>;

struct TileLoops {
  /// For this processor.
  static const TileLoops& get();

  // These round `count` up to whole grains.
  using Apply = void (*)(const TileArgument* arguments, float* result, int count, Prefetches ahead);
  std::array<Apply, std::size(kernels::kScalarOps)> apply;
  void (*spread)(const float* narrow, int height, int block, float* result);
  ChainLoop chain;

  // These touch nothing beyond `count`.
  void (*load)(kernels::Values from, int count, float* result);
  void (*store)(const float* values, int count, kernels::Values to);
  /// One of each of the following for a sum, and one for a maximum.
  std::array<void (*)(const float* values, int rows, int columns, float* result), 2> reduce_rows;
  std::array<void (*)(const float* values, int count, float* totals), 2> accumulate;
};

}  // namespace trainer
