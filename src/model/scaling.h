#pragma once

#include <vector>

namespace trainer {

/// x * scale + offset, with one number or one for each channel. Empty where there is none.
struct Scaling {
  std::vector<double> scale, offset;
};

/// What an exported model applies to its inputs and outputs. Either list may be empty.
struct Scalings {
  std::vector<Scaling> inputs, outputs;
};

}  // namespace trainer
