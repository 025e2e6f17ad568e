#pragma once

#include "data/sources/images/image_folder.h"

namespace trainer {

/// The sub-folders that hold the part of the data that is asked for. Names that were meant for the
/// training data give way to their counterparts: val_frames is read for train_frames.
struct PairedFolders {
  PairedFolders(const ImageFolder& folder, const SourceOptions& options);

  Names inputs, targets, weights;  ///< No inputs, unless folders are named or have usual names.
  bool has_validation = false;
};

/// Refuses masks that were found by their folder's name, if another folder holds masks too.
void refuse_rival_masks(const ImageFolder& folder, const PairedFolders& chosen,
                        const SourceOptions& options);

}  // namespace trainer
