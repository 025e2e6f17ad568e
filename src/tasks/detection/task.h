#pragma once

#include "train/task.h"

namespace trainer::detection {

/// Finding each object in an image, with its class, its box and its mask. Refuses a job whose
/// settings do not suit that.
std::shared_ptr<const Task> instance_segmentation(const Job& job);

}  // namespace trainer::detection
