#pragma once

#include <map>
#include <string>

#include "base/config.h"

namespace trainer {

/// Names the layers of one list, in order, as Keras would: conv2d, conv2d_1, ...
class LayerNames {
 public:
  /// `given` is the layer's `name` argument, or null.
  std::string add(const std::string& type, const Config* given);

  const Names& all() const { return names_; }
  std::optional<std::size_t> find(const std::string& name) const;

 private:
  Names names_;
  std::map<std::string, std::size_t> positions_;
  std::map<std::string, int> numbered_;
};

}  // namespace trainer
