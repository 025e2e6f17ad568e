#pragma once

// What the user is told of the data before the first step. It reads no sample.

#include "data/survey.h"

namespace trainer {

/// The first line continues "Training data: ". `is_split_off` leaves out what the other side of
/// the split has already said.
Names summarize(const ArrayDataset& data, const ClassCounts& counts, bool is_split_off);

/// Whatever is allowed, but probably a mistake.
Names doubts_about_training(const ArrayDataset& data, const ClassCounts& counts);
Names doubts_about_validation(const ArrayDataset& training, const ClassCounts& training_counts,
                              const ClassCounts& validation_counts);

}  // namespace trainer
