#pragma once

// A trained model is right only for data that is prepared as in training. So a checkpoint holds its
// job's settings, and each exported file holds them too, as metadata that other programs ignore.

#include "base/config.h"
#include "base/files.h"
#include "interop/keras/file.h"

namespace trainer {

/// The name of that metadata, in every format.
inline constexpr const char* kSettingsKey = keras::KerasFile::kSettingsKey;

/// Those of a checkpoint or of a file that trainer has exported. Null for any other model or
/// weights.
Config saved_settings(const Path& file);

/// For an exported file: YAML without the model and without paths. Empty if nothing is left.
std::string settings_to_carry(Config settings);

/// What remains of them for a model that has their scaling built in.
Config without_built_in_scaling(Config settings);

}  // namespace trainer
