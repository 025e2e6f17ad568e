#pragma once

#include "data/choice.h"

namespace trainer {

/// Lays each sample's files on its first image, and reads its masks as the classes of the loss.
void interpret_files(Choice& choice, const Source& source, const DataNeeds& needs);

}  // namespace trainer
