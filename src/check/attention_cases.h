#pragma once

#include "check/cases.h"
#include "graph/operations/neural/attention.h"

namespace trainer {

/// With the sizes and options of a descriptor. The mask hides a third of the keys, and all of those
/// of the second sequence.
Case attention_case(std::string name, const Attention& sizes);

/// A function of the seed. Some lengths span several of the CPU's tiles.
Attention drawn_attention(unsigned seed);

}  // namespace trainer
