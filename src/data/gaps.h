#pragma once

// Missing values. A file or the job says which number means "no data". From the moment that a
// sample is decoded, such values are NaN, so that no filter or statistic mistakes them for data.

#include <optional>
#include <span>

#include "data/scratch.h"
#include "data/sources/source.h"

namespace trainer {

/// Turns the missing values of the sample on the scratch into NaN. `stated` is the job's
/// --missing-value. Returns the first value that is neither finite nor declared to be missing.
std::optional<float> mark_gaps(Scratch& scratch, Content content, std::optional<float> stated);

bool has_gap(std::span<const float> values);
void fill_gaps(std::span<float> values, float filling);

}  // namespace trainer
