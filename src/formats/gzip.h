#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace trainer {

/// No data inflates to more than so many times its size.
inline constexpr std::uint64_t kLargestDeflateRatio = 1032;

inline bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b"); }

/// Up to `count` bytes from the start of a file's `head`, inflated if it is gzipped. Damage is
/// not reported: it only makes for fewer bytes.
std::string inflated_head(std::string_view head, std::size_t count);
std::string inflated_head(const File& file, std::size_t count);

/// Takes inflated bytes piece by piece. It may throw to stop.
using ByteSink = std::function<void(std::string_view)>;

/// These too pass on what is not gzipped as it is. They refuse gzipped data that is damaged or cut
/// short. `name` is for that message.
void inflate_all(std::string_view bytes, const std::string& name, const ByteSink& take);
void inflate_all(const File& file, const ByteSink& take);

std::string gzipped(std::string_view bytes);

}  // namespace trainer
