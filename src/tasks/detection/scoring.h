#pragma once

#include "tasks/detection/scenes.h"
#include "train/task.h"

namespace trainer::detection {

inline constexpr std::array kScoreNames{"box_ap", "box_ap50", "mask_ap", "mask_ap50"};

/// Gives those scores, and a few pictures. It refers to its arguments.
std::unique_ptr<Evaluator> new_evaluator(const Job& job, const Scenes& scenes);

}  // namespace trainer::detection
