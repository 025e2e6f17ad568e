#pragma once

// How a setting names the outputs that its parts are for: a list in their order, or a map by name.

#include <vector>

#include "base/config.h"
#include "model/model.h"

namespace trainer {

/// For each of the model's outputs, its entries.
using PerOutput = std::vector<std::vector<Config>>;

/// One loss serves every output. An output's list is a sum, and so is any list for a lone output.
PerOutput losses_by_output(const Config& setting, const std::vector<ModelOutput>& outputs);

/// A flat list serves every output.
PerOutput metrics_by_output(const Config* setting, const std::vector<ModelOutput>& outputs);

std::vector<double> weights_by_output(const Config* setting,
                                      const std::vector<ModelOutput>& outputs);

/// As a list without repeated names, in which "a,b" has become two entries.
std::vector<Config> metric_entries(const Config& metrics);

}  // namespace trainer
