#pragma once

#include "job/job.h"

namespace trainer {

/// The task that the job's model asks for. It refuses settings that do not suit it.
std::shared_ptr<const Task> task_for(const Job& job);

}  // namespace trainer
