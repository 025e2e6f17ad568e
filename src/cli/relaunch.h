#pragma once

#include "base/error.h"
#include "base/files.h"
#include "device/gpu_platform.h"
#include "runtime/hardware.h"

namespace trainer {

/// For --gpus: replaces this process by mpirun, with one rank for each GPU. It returns where one
/// rank is enough, or where the GPUs are not there, which the session then reports.
void relaunch_on_gpus(const Hardware& hardware, const GpuLoader& load_gpus, const Names& arguments);

}  // namespace trainer
