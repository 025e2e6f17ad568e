#pragma once

// A fused group as instructions, each of which is a loop over one tile. Values lie in registers,
// which are buffers of a tile's size or stretches of the group's own arrays.

#include <vector>

#include "device/cpu/fused/chain.h"
#include "device/cpu/fused/group_tiles.h"

namespace trainer {

struct TileInstruction {
  enum class Kind {
    constant,
    load,    ///< From a contiguous stretch of an array.
    gather,  ///< From an array that is repeated along some of the tile's axes.
    apply,
    reduce_row,
    spread,      ///< Repeats each of a narrow register's values for its whole block.
    accumulate,  ///< Into a reduction down the columns.
    store,
    chain,
  };
  /// How many values a register has.
  enum class Width {
    uniform,  ///< One, repeated for a strip.
    narrow,   ///< One for each index of the cut axis.
    full,
  };

  Kind kind;
  Width width = Width::full;
  int result = -1;
  std::array<int, 3> arguments{-1, -1, -1};
  int array =
      -1;  ///< Among the inputs, then the outputs. An `apply` with one writes straight there.
  kernels::ScalarOp op = kernels::ScalarOp::copy;
  Reduction reduction = Reduction::sum;
  float value = 0;
  std::array<int, 2> prefetched{-1, -1};  ///< Arrays whose next tile an `apply` asks for.
  std::vector<ChainLink> links;
};

struct TileProgram {
  TileProgram(const FusedGroup& group, const GroupTiles& grid);

  struct Array {
    DataType type;
    bool is_dense;
    Shape strides;
    /// For a gather: where each run of a tile starts. A run is contiguous, or one value repeated.
    std::vector<int> run_starts;
    int run_length = 1;
    bool repeats = false;
  };
  struct Register {
    TileInstruction::Width width;
    int buffer = 0;
  };

  std::vector<TileInstruction> per_sweep, per_tile;
  std::vector<TileInstruction> chained;  ///< The same as `per_tile`, for tiles of whole grains.
  /// The axes that `per_sweep` depends on.
  FusedGroup::AxisSet settled_axes = 0;
  std::vector<Array> arrays;
  std::vector<Register> registers;
  std::vector<int> accumulators;  ///< For each output, its register if it is a reduction.
  int buffer_count = 0;
  int buffer_size = 0;

 private:
  void find_chains();
};

}  // namespace trainer
