#pragma once

#include <algorithm>
#include <cstdint>

namespace trainer {

/// What one rank's loader takes of the host, beside its ring of batches.
struct LoaderMemory {
  std::uint64_t threads = 0;   ///< Their scratch buffers, and what else lasts as long as they do.
  std::uint64_t decoding = 0;  ///< Nothing, once the cache has every sample.
  std::uint64_t joining = 0;   ///< For a whole image's outputs and scores, on rank 0 alone.
  /// Where the cache lies in memory: what it holds, and what this data will add. The host's ranks
  /// share it.
  std::uint64_t cache_held = 0, cache_to_come = 0;
  std::uint64_t cache_room = 0;  ///< The most that may come.
};

/// For two data sets that are read in turn.
inline LoaderMemory larger_of(const LoaderMemory& one, const LoaderMemory& other) {
  return {
      std::max(one.threads, other.threads),
      std::max(one.decoding, other.decoding),
      std::max(one.joining, other.joining),
      std::max(one.cache_held, other.cache_held),
      std::min(one.cache_to_come + other.cache_to_come, std::max(one.cache_room, other.cache_room)),
      std::max(one.cache_room, other.cache_room)};
}

}  // namespace trainer
