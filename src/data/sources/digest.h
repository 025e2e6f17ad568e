#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/files.h"

namespace trainer {

/// Tells files apart by their size and by three pieces of their bytes. Checkpoints keep these
/// digests, so the way that they are made must stay.
std::uint64_t digest_of_contents(std::string_view contents);
/// The same, without reading the rest. Nothing if there is no such file.
std::optional<std::uint64_t> digest_of_file(const Path& path);

/// Whether these bytes are a background and little else, so that they may well be another sample's.
bool is_mostly_blank(std::string_view bytes);

}  // namespace trainer
