#pragma once

#include <map>
#include <set>
#include <string>

#include "base/config.h"

namespace trainer {

/// As Keras writes it: "Conv2DTranspose" becomes "conv2d_transpose", and "PReLU" "p_re_lu".
std::string snake_case(const std::string& type);

/// Names the layers of one list, in order, as Keras would: conv2d, conv2d_1, ...
class LayerNames {
 public:
  /// `given` is the layer's `name` argument, or null.
  std::string add(const std::string& type, const Config* given);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> numbered_;
};

}  // namespace trainer
