#pragma once

// A model's `channels_first` names the inputs and outputs whose arrays hold the channels first.
// Layers, losses and transforms have them last all the same: arrays are turned on the way.

#include <algorithm>

#include "model/model.h"

namespace trainer {

inline bool is_channels_first(const Model& model, const std::string& input_or_output) {
  const Config* names = model.definition().find("channels_first");
  return names && std::ranges::count(names->names(), input_or_output) > 0;
}

}  // namespace trainer
