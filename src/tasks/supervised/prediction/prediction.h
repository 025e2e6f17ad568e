#pragma once

#include "job/job.h"
#include "runtime/session.h"

namespace trainer {

/// The command, for the plain task. All ranks call it together and share the samples, and rank 0
/// writes.
void predict_arrays(const Job& job, Session& session);

}  // namespace trainer
