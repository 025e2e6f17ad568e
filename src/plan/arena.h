#pragma once

#include <cstddef>
#include <vector>

namespace trainer {

/// Memory that is needed from one node to another, both included.
struct Block {
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct Arena {
  std::vector<std::size_t> offsets;  ///< One for each block, aligned.
  std::size_t bytes = 0;
};

/// Gives blocks whose lifetimes meet separate memory, and lets all others share. The largest go
/// first, each into the tightest gap that holds it.
Arena pack(const std::vector<Block>& blocks);

/// The largest sum of blocks that are needed at one time.
std::size_t most_live_bytes(const std::vector<Block>& blocks);

}  // namespace trainer
