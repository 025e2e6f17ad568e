#pragma once

#include <vector>

#include "data/needs.h"
#include "data/sources/source.h"

namespace trainer {

enum class Pairing {
  none,
  same_is_one,       ///< Pairs are drawn from one array, and the only target holds its classes.
  different_is_one,  ///< The same, with --targets different.
};

struct Choice {
  std::vector<ArrayEntry> inputs;
  std::vector<ArrayEntry> targets;
  std::vector<ArrayEntry> weights;  ///< None, or one for each of the targets.
  Pairing pairing = Pairing::none;
};

/// Without names from the user it takes x and y, or the only arrays that fit. It refuses wrong
/// shapes and unequal lengths.
Choice choose_arrays(const Source& source, const DataNeeds& needs, Purpose purpose);

/// Whether --targets is "same" or "different", which says which drawn pairs have the target 1.
bool names_a_pairing(const Names& targets);

}  // namespace trainer
