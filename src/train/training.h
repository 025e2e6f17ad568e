#pragma once

#include "train/job.h"
#include "train/session.h"

namespace trainer {

/// The `train` command. All ranks call it together.
void train(const Job& job, Session& session);

}  // namespace trainer
