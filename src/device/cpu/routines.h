#pragma once

#include <memory>

#include "device/cpu/onednn.h"
#include "device/device.h"

namespace trainer {

std::unique_ptr<Routine> make_routine(const OneDnn& library, const Convolution& convolution);
std::unique_ptr<Routine> make_routine(const OneDnn& library, const Matmul& matmul);
std::unique_ptr<Routine> make_routine(const OneDnn& library, const Recurrent& recurrent);

}  // namespace trainer
