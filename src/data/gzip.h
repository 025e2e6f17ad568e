#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace trainer {

bool is_gzip_file(const Path& path);

/// Up to `count` bytes from the start of a file, inflated if it is gzipped.
std::string inflated_head(const Path& path, std::size_t count);

/// An inflated copy in the cache folder, made once for all of the host's ranks and later runs.
/// Refuses a file that does not inflate to exactly `expected_bytes`.
Path inflated_copy(const Path& path, std::uint64_t expected_bytes, const Path& cache_folder);

}  // namespace trainer
