#pragma once

// A layer may bring its own targets and losses, where the two cannot be told apart from the
// network, as when the targets decide what it looks at. A job then has no `loss`.

#include <string>
#include <vector>

#include "base/data_type.h"
#include "base/shape.h"
#include "base/text.h"

namespace trainer {

struct OwnTarget {
  std::string name;
  Shape shape;  ///< Of one sample.
  DataType type = DataType::f32;
};

struct OwnObjective {
  std::string task;  ///< It tells which data and which scores fit.
  std::int64_t classes = 0;
  std::vector<OwnTarget> targets;
  Names losses;  ///< Each is a mean over the samples.
};

}  // namespace trainer
