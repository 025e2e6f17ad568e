#include "job/tasks.h"

#include "base/error.h"
#include "tasks/detection/task.h"

namespace trainer {

std::shared_ptr<const Task> task_for(const Job& job) {
  const std::optional<OwnObjective>& own = job.model.own_objective();
  if (!own) return supervised_task();
  ensure(own->task == "instance segmentation", "a layer's task is a known one");
  return detection::instance_segmentation(job);
}

}  // namespace trainer
