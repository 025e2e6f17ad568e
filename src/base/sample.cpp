#include "base/sample.h"

#include <algorithm>

namespace trainer {

void Sample::to_floats(float* floats) const {
  visit([&](auto values) { std::ranges::copy(values, floats); });
}

}  // namespace trainer
