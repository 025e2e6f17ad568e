#pragma once

#include "job/job.h"
#include "runtime/session.h"

namespace trainer {

/// All ranks call it together.
ExitCode train(const Job& job, Session& session);

}  // namespace trainer
