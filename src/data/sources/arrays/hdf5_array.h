#pragma once

#include <memory>
#include <string>

#include "data/sources/arrays/plain_array.h"
#include "formats/hdf5/file.h"

namespace trainer {

/// The file that was opened, unless the array lies behind an external link.
SharedDataFile holder_of(const Hdf5Array& array, const SharedDataFile& opened);

/// Chooses how to read an array in any order without inflating a chunk for each sample. One of up
/// to `held_bytes` may be held in memory. `is_source` is for those of a virtual array.
std::unique_ptr<Array> open_hdf5_array(const SharedDataFile& file, const std::string& name,
                                       std::uint64_t held_bytes, const SourceOptions& options,
                                       bool is_source = false);

/// Where the array lies in one piece: in its own file, or else inflated in the cache.
PlainNumbers plain_numbers_of(const SharedDataFile& file, const std::string& name,
                              const SourceOptions& options);

}  // namespace trainer
