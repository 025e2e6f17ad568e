#pragma once

#include <memory>
#include <string>

#include "data/sources/arrays/plain_array.h"

namespace trainer {

/// Chooses how to read an array in any order without inflating a chunk for each sample. One of up
/// to `held_bytes` may be held in memory.
std::unique_ptr<Array> open_hdf5_array(const Path& path, const std::string& name,
                                       std::uint64_t held_bytes, const SourceOptions& options);

/// Where the array lies in one piece: in its own file, or else inflated in the cache.
PlainNumbers plain_numbers_of(const Path& path, const std::string& name,
                              const SourceOptions& options);

}  // namespace trainer
