#pragma once

#include "data/choice.h"

namespace trainer {

/// Has the images and volumes among the chosen arrays read as the job's ScanSettings say. Whatever
/// lies on the first of them is resampled with it.
void prepare_scans(Choice& choice, const DataNeeds& needs);

}  // namespace trainer
