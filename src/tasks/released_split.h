#pragma once

#include <functional>

#include "checkpoint/earlier_run.h"
#include "tasks/data_settings.h"

namespace trainer {

/// Opens training data as the job would, but with this --split-by, and on this rank alone.
using ReopenData = std::function<Population(const Path& path, const std::string& split_by)>;

/// What a released checkpoint has trained on, and those that it started from. Their splits are
/// drawn again from their settings: on the job's `data` if that is the same, else on theirs if it
/// is still there. `reopen` may be empty.
Exposures released_exposures(const Path& checkpoint, const DataSettings& settings,
                             const Population& data, const ReopenData& reopen);

}  // namespace trainer
