#pragma once

#include "base/files.h"

namespace trainer {

/// `chosen`, or if that is empty, a private folder in the host's temporary one.
Path cache_folder_or_default(const Path& chosen);

/// A quarter of the free space, up to 64 GiB: that folder may be memory, and is seldom ours alone.
std::uint64_t default_cache_limit(const Path& folder);

/// Removes the cache's files that no process is using, the least recently used first, until
/// `wanted` more bytes are within `limit`. Returns the bytes that may be added.
std::uint64_t make_cache_room(const Path& folder, std::uint64_t limit, std::uint64_t wanted);

}  // namespace trainer
