#pragma once

#include "data/sources/arrays/data_file.h"
#include "data/sources/source.h"
#include "formats/hdf5/file.h"

namespace trainer {

/// An array that the file had when the run began.
Hdf5Array open_array_in(const DataFile& file, const std::string& name,
                        std::size_t chunk_cache_bytes);

/// Asks the library for each sample, which is the slowest way, but reads any array. `pieces` are
/// the array's own.
std::unique_ptr<Array> open_through_library(const SharedDataFile& file, const std::string& name,
                                            const std::vector<Hdf5Array::Piece>& pieces,
                                            std::size_t chunk_cache_bytes);

}  // namespace trainer
