#pragma once

// Several strided copies in one launch, such as the parts of a concatenation.

#include <cstdlib>
#include <utility>

#include "kernels/cuda/start.h"
#include "kernels/strided.h"

namespace trainer::kernels {

struct CopyBatch {
  static constexpr int kMost = 8;
  struct Part {
    CopyStrided kernel;
    int rows, columns;
    /// Neighbouring threads go down this many rows before they go along them.
    Divisor tile_rows;
    Divisor threads_per_row;
    int first_block;
  };
  Part parts[kMost];
  int count;

  template <class Arrays>
  void describe(Arrays& arrays) {
    for (int p = 0; p < count; ++p) {
      parts[p].kernel.describe(arrays);
      arrays.offset(parts[p].columns);
    }
  }
};

template <class Instance>
__global__ void copy_parts(const CopyBatch batch) {
  const auto block = static_cast<int>(blockIdx.x);
  int p = batch.count - 1;
  while (block < batch.parts[p].first_block) --p;
  CopyBatch::Part part = batch.parts[p];
  Instance::assume(part.kernel);

  int tile = (block - part.first_block) * kBlockThreads + static_cast<int>(threadIdx.x);
  const int row_in_tile = part.tile_rows.take_digit(tile);
  const int column = part.threads_per_row.take_digit(tile) * Instance::kLanes;
  const int row = tile * part.tile_rows.value() + row_in_tile;
  if (row < part.rows) part.kernel.template run<Instance::kLanes>({row, column, 0});
}

/// A transposition reads along one of its row axes. That is made the fastest, so that a tile of
/// threads both reads and writes whole sectors of memory.
inline bool turn_for_tiles(CopyStrided& copy) {
  if (std::abs(copy.from.column_stride) <= 1) return false;
  for (int a = 0; a < copy.axes.count; ++a) {
    if (copy.from.strides[a] != 1) continue;
    std::swap(copy.axes.sizes[0], copy.axes.sizes[a]);
    std::swap(copy.from.strides[0], copy.from.strides[a]);
    std::swap(copy.to.strides[0], copy.to.strides[a]);
    return true;
  }
  return false;
}

/// Of no more copies than a batch holds.
inline cudaError_t start_copies(cudaStream_t stream, const Copy* copies, std::size_t count) {
  CopyBatch batch{};
  for (std::size_t c = 0; c < count; ++c) {
    const auto [rows, columns] = copies[c].extent;
    if (rows > 0 && columns > 0) batch.parts[batch.count++] = {copies[c].kernel, rows, columns};
  }
  if (batch.count == 0) return cudaSuccess;
  return with_instance(batch, 0, [&](auto instance) {
    constexpr int kLanes = decltype(instance)::kLanes;
    constexpr int kTileRows = kLanes == 8 ? 16 : 8;
    int blocks = 0;
    for (int p = 0; p < batch.count; ++p) {
      CopyBatch::Part& part = batch.parts[p];
      // The last tile adds rows, and a thread's number must still fit in an int.
      const bool has_room = (std::int64_t{part.rows} + kTileRows) * part.columns < INT32_MAX;
      const int tile_rows = has_room && turn_for_tiles(part.kernel) ? kTileRows : 1;
      part.tile_rows = Divisor(tile_rows);
      part.threads_per_row = Divisor(part.columns / kLanes);
      part.first_block = blocks;
      blocks += blocks_for(blocks_for(part.rows, tile_rows) * tile_rows * (part.columns / kLanes),
                           kBlockThreads);
    }
    return start(copy_parts<decltype(instance)>, dim3(blocks), dim3(kBlockThreads), stream, batch);
  });
}

}  // namespace trainer::kernels
