#pragma once

#include "check/comparisons.h"

namespace trainer {

/// A graph for fusion to work on, which is a function of the seed.
Case random_case(unsigned seed);

/// A case's results with all that the device can fuse, against those with nothing fused.
double fusion_error(const Case& problem, Device& device);

}  // namespace trainer
