#pragma once

#include "train/job.h"
#include "train/session.h"

namespace trainer {

/// All ranks call it together.
ExitCode train(const Job& job, Session& session);

}  // namespace trainer
