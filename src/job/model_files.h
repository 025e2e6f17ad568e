#pragma once

// The settings that another framework's model file supplies.

#include "base/log.h"
#include "interop/keras/file.h"
#include "job/options.h"

namespace trainer {

/// Sets `model` to the file's layers. Its weights, and what it was compiled with, become the
/// defaults of their settings.
void take_from_keras(Config& settings, const keras::KerasFile& opened, Command command, Log& log);

/// Takes the layers from an ONNX file, and its weights unless others are given.
void take_from_onnx(Config& settings, const Path& file, Command command, Log& log);

}  // namespace trainer
