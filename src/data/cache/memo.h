#pragma once

// Small results that take a pass over a large sample, kept so that a later run starts at once. A
// question names all that its answer depends on. A cache that cannot be used only forgets.

#include <optional>
#include <string>
#include <string_view>

#include "data/cache/cache_folder.h"

namespace trainer {

std::optional<std::string> recall_memo(const CacheSettings& cache, std::string_view question);
void keep_memo(const CacheSettings& cache, std::string_view question, std::string_view answer);

}  // namespace trainer
