#pragma once

// Fused groups that reach every way of sharing one among a GPU's threads.

#include <string>
#include <vector>

#include "graph/fused_group.h"

namespace trainer::testing {

struct SampleGroup {
  std::string name;
  FusedGroup group;
};

/// Their arrays with a value for each position are of `type`.
std::vector<SampleGroup> small_sample_groups(DataType type);
/// So large that a thread has several turns.
std::vector<SampleGroup> large_sample_groups(DataType type);
FusedGroup every_operation_group();

}  // namespace trainer::testing
