#pragma once

// Jobs that would run to their end and be wrong, because the data, the settings and the model do
// not mean the same. Each is refused before the first step, with the line that settles it.

#include "data/array_dataset.h"

namespace trainer {

/// Settings that contradict what the inputs and outputs are.
void require_fitting_settings(const ArrayDataset& data);

/// Inputs that are scaled twice, and targets that the output cannot reach.
void require_fitting_scales(const ArrayDataset& data);

/// For an input that the model scales itself.
void require_raw_values(const std::string& input, const Probes& probes, const Description& scaling);

/// Pictures of 0 to 255 for a model that has learnt from 0 to 1, and the reverse.
void require_trained_scale(const Columns& columns, const Descriptions& trained);

}  // namespace trainer
