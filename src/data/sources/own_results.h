#pragma once

// Results may lie in the folder of the data that they came from, and must not become samples of it.

#include "data/sources/source.h"

namespace trainer {

/// Calls `open` with options whose `is_result` knows the predictions, exports and runs' files below
/// `folder` that have not changed since they were written. Those that the options name are data.
/// Returns a remark on what was left out, if anything was; a refusal gets it too.
Names without_own_results(const Path& folder, const SourceOptions& options,
                          const std::function<void(const SourceOptions&)>& open);

}  // namespace trainer
