#pragma once

#include "data/sources/file_list.h"
#include "data/sources/files/proposals.h"

namespace trainer {

/// Adds a line for each way in which the families among `files` can serve the model.
void propose_masks(const FileList& files, const SourceOptions& options, Proposals& proposals);

}  // namespace trainer
