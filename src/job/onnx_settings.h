#pragma once

#include "base/config.h"
#include "base/files.h"
#include "base/log.h"
#include "job/options.h"

namespace trainer {

/// Takes the layers from an ONNX file, and its weights unless others are given.
void take_from_onnx(Config& settings, const Path& file, Command command, Log& log);

}  // namespace trainer
