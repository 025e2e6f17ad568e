#pragma once

// Queued work runs only while the host asks for a result, and then in an order that is legal but
// as far from the order of the calls as it can be.

#include <functional>
#include <memory>
#include <vector>

namespace simulated_gpu {

/// Returns false while it has to wait for another rank, and is then tried again later.
using Work = std::function<bool()>;

struct Task;
/// Null counts as done.
using TaskPointer = std::shared_ptr<Task>;

/// `work` may be empty, for a task that only joins others.
TaskPointer add_task(Work work, const std::vector<TaskPointer>& predecessors);

bool is_done(const TaskPointer& task);

/// Perhaps runs some work, and says whether `goal` is done.
bool poll(const TaskPointer& goal);

void finish(const TaskPointer& goal);
void finish_all();

}  // namespace simulated_gpu
