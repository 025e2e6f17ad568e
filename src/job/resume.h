#pragma once

#include "base/log.h"
#include "formats/checkpoint.h"
#include "job/job.h"
#include "train/progress.h"

namespace trainer {

/// The checkpoint's progress, as this job takes it up. It refuses a job or data that would make
/// it another run, and announces the changes that are allowed.
Progress resume_progress(const CheckpointFile& checkpoint, const Job& job, const Progress& fresh,
                         Log& log);

/// Whether two configs describe one model, however they are written.
bool same_model(const Config& a, const Config& b);

}  // namespace trainer
