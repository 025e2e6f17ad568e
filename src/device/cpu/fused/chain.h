#pragma once

// A loop over a tile loads and stores every value, which takes longer than adding or multiplying
// it. So a run of such simple instructions becomes one chain. Its links work on a strip of the
// tile, which stays in the processor's registers from one link to the next.

#include <span>
#include <vector>

#include "kernels/values.h"

namespace trainer {

/// A register's values. A mask of zero repeats the first strip.
struct TileArgument {
  const float* values = nullptr;
  unsigned mask = 0;
};

/// `x` is the strip; `a` and `b` are registers, or else `a` is one of the group's arrays.
struct ChainLink {
  enum class Kind {
    fetch,       ///< x = a
    put,         ///< a = x
    accumulate,  ///< a += x
    load_bf16,   ///< From an array; the next three use one too.
    store_bf16,
    store_f32,
    prefetch,       ///< The same strip of the next tile.
    add,            ///< x + a
    subtract,       ///< x - a
    subtract_from,  ///< a - x
    multiply,       ///< x * a
    multiply_add,   ///< x * a + b
    add_product,    ///< a * b + x
    square,
    relu,
    mask_by,  ///< x where a is positive
    mask,     ///< a where x is positive
  };
  Kind kind;
  int a = -1, b = -1;

  bool reads_registers() const { return kind == Kind::fetch || kind >= Kind::add; }
};

struct ChainOperands {
  const TileArgument* registers;
  const kernels::Values* tile;
  const kernels::Values* next_tile;
};

/// The most values that a strip has.
inline constexpr int kStripPositions = 128;

/// For this processor. `count` is a number of whole grains.
using ChainLoop = void (*)(std::span<const ChainLink> links, const ChainOperands* operands,
                           int count);
ChainLoop chain_loop();

}  // namespace trainer
