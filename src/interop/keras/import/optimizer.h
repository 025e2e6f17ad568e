#pragma once

#include "interop/keras/origin.h"

namespace trainer::keras {

/// A saved optimizer, as a job file spells it.
Config translate_optimizer(const Config& saved, const Version& version);

}  // namespace trainer::keras
