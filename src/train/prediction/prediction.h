#pragma once

#include "train/job.h"
#include "train/session.h"

namespace trainer {

/// The command, for the plain task. All ranks call it together and share the samples, and rank 0
/// writes.
void predict_arrays(const Job& job, Session& session);

}  // namespace trainer
