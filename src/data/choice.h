#pragma once

#include <optional>
#include <vector>

#include "data/source.h"
#include "data/targets.h"

namespace trainer {

/// What a model and its loss need from a source.
struct DataNeeds {
  struct Input {
    std::string name;
    Shape shape;
  };
  std::vector<Input> inputs;
  std::optional<TargetRule> targets;  ///< None for prediction.
  Names input_arrays;                 ///< --inputs
  Names target_arrays;                ///< --targets
  float rescale = 1;
};

/// One array for each input, then the targets if they are needed. Without names from the user it
/// takes x and y, or the only arrays that fit. It refuses wrong shapes and unequal lengths.
std::vector<ArrayEntry> choose_arrays(const Source& source, const DataNeeds& needs);

}  // namespace trainer
