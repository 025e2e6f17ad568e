#pragma once

#include "tasks/detection/samples.h"

namespace trainer::detection {

inline constexpr std::array kScoreNames{"box_ap", "box_ap50", "mask_ap", "mask_ap50"};

/// Gives those scores, and a few pictures. It refers to the samples.
std::unique_ptr<Evaluator> new_evaluator(const Objective& objective,
                                         const DetectionSamples& samples);

}  // namespace trainer::detection
