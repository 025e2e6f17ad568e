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

/// An array that the file had when the run began.
Hdf5Array open_array_in(const DataFile& file, const std::string& name,
                        std::size_t chunk_cache_bytes);

/// Asks the library for each sample, which is the slowest way, but reads any array. `pieces` are
/// the array's own.
std::unique_ptr<Array> open_through_library(const SharedDataFile& file, const std::string& name,
                                            const std::vector<Hdf5Array::Piece>& pieces,
                                            std::size_t chunk_cache_bytes);

}  // namespace trainer
