#pragma once

#include <map>

#include "base/files.h"
#include "base/text.h"
#include "data/order.h"

namespace trainer {

struct DataSettings {
  Path path;
  Path validation;
  double validation_share = 0;
  SplitRule split = SplitRule::random;
  Names inputs, targets;
  Names trained_inputs, trained_targets;  ///< A checkpoint's: the default, where a file has them.
  float rescale = 1;
  std::map<int, float> class_weights;
  Path cache_folder;
};

}  // namespace trainer
