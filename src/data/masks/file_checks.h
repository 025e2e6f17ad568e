#pragma once

#include "data/survey.h"

namespace trainer {

/// Before the first step, refuses files that do not lie on each other, images of different depths,
/// masks with wrong values, and training masks that are all empty. It reads the headers of up to
/// 10,000 samples and 32 million values of masks. The rest is checked as it is read.
void check_files(const ArrayDataset& data, const Part& part);

}  // namespace trainer
