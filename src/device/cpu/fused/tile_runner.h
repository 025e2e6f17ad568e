#pragma once

#include <span>

#include "device/cpu/fused/tile_loops.h"
#include "device/cpu/fused/tile_program.h"

namespace trainer {

template <class Number>
void combine_totals(Reduction kind, const Number* more, int count, double* totals) {
  for (int i = 0; i < count; ++i) {
    totals[i] = kind == Reduction::sum
                    ? totals[i] + more[i]
                    : kernels::larger(static_cast<float>(totals[i]), static_cast<float>(more[i]));
  }
}

/// Runs a tile program on one thread.
class TileRunner {
 public:
  /// `arrays` are the group's inputs, then its outputs. `buffers` holds the program's.
  TileRunner(const FusedGroup& group, const GroupTiles& grid, const TileProgram& program,
             std::span<const kernels::Values> arrays, float* buffers);

  void run(std::int64_t first_tile, std::int64_t end_tile);

  /// Runs tiles that add to the same results. Each reduction leaves a total for each of their
  /// columns in `totals`, at `GroupTiles::most_columns` from the one before.
  void reduce(std::int64_t first_tile, std::int64_t end_tile, double* totals);

  /// Where the tile at that corner starts in an array.
  kernels::Values locate(int array, const Corner& corner) const;

 private:
  static constexpr std::size_t kMostRegisters =
      2 * FusedGroup::kMaxSteps + 3 * FusedGroup::kMaxArrays;

  /// Computes what stays the same for the sweep at that corner, unless it is still there.
  void settle(const Corner& corner);
  void execute(const TileInstruction& instruction, int height);
  void gather(const TileInstruction& instruction, int count, float* result) const;
  float* buffer_of(int index) const {
    return buffers_ + program_.registers[index].buffer * program_.buffer_size;
  }

  const FusedGroup& group_;
  const GroupTiles& grid_;
  const TileProgram& program_;
  const TileLoops& loops_ = TileLoops::get();
  std::span<const kernels::Values> arrays_;
  float* buffers_;
  std::optional<Corner> settled_at_;
  std::array<kernels::Values, FusedGroup::kMaxArrays> tile_,
      next_tile_;  ///< Each array, from there on.
  std::array<TileArgument, kMostRegisters> registers_;
};

}  // namespace trainer
