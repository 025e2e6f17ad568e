#include "cli/tasks.h"

#include "train/task.h"

namespace trainer {

std::shared_ptr<const Task> task_for(const Job& /*job*/) { return plain_task(); }

}  // namespace trainer
