#include "simulated_gpu/scheduler.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "simulated_gpu/memory.h"
#include "simulated_gpu/settings.h"

namespace simulated_gpu {

struct Task {
  std::uint64_t number;
  Work work;
  int open_predecessors = 0;
  std::vector<TaskPointer> successors;
  bool done = false;
};

namespace {

std::vector<TaskPointer> ready;

TaskPointer take_ready(bool newest_first) {
  const auto chosen = newest_first ? std::ranges::max_element(ready, {}, &Task::number)
                                   : ready.begin() + static_cast<int>(random_below(ready.size()));
  TaskPointer task = *chosen;
  ready.erase(chosen);
  return task;
}

/// Stops when `goal` is done or, without one, when nothing more can run.
void run_until(const TaskPointer& goal) {
  if (ready.empty()) return;
  const DeviceAccess access;
  // Newest first lets every task overtake all that no event keeps it behind.
  const bool newest_first = !one_in(4);
  std::vector<TaskPointer> blocked;
  while (!ready.empty() && !(goal && goal->done)) {
    const TaskPointer task = take_ready(newest_first);
    if (task->work && !task->work()) {
      blocked.push_back(task);
      continue;
    }
    task->done = true;
    task->work = nullptr;
    for (const TaskPointer& successor : std::exchange(task->successors, {})) {
      if (--successor->open_predecessors == 0) ready.push_back(successor);
    }
  }
  ready.insert(ready.end(), blocked.begin(), blocked.end());
}

}  // namespace

bool is_done(const TaskPointer& task) { return !task || task->done; }

TaskPointer add_task(Work work, const std::vector<TaskPointer>& predecessors) {
  static std::uint64_t count = 0;
  auto task = std::make_shared<Task>(Task{++count, std::move(work)});
  for (const TaskPointer& predecessor : predecessors) {
    if (is_done(predecessor)) continue;
    predecessor->successors.push_back(task);
    ++task->open_predecessors;
  }
  if (task->open_predecessors == 0) ready.push_back(task);
  return task;
}

bool poll(const TaskPointer& goal) {
  // A device is often behind the host, and sometimes further ahead than the host expects.
  if (!is_done(goal) && one_in(2)) run_until(one_in(4) ? nullptr : goal);
  return is_done(goal);
}

void finish(const TaskPointer& goal) {
  while (!poll(goal)) std::this_thread::yield();
}

void finish_all() {
  for (run_until(nullptr); !ready.empty(); run_until(nullptr)) std::this_thread::yield();
}

}  // namespace simulated_gpu
