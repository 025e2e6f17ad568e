#pragma once

#include "base/files.h"

namespace trainer {

/// `chosen`, or if that is empty, a private folder in the host's temporary one.
Path cache_folder_or_default(const Path& chosen);

}  // namespace trainer
