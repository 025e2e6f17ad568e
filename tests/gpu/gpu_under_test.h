#pragma once

// The tests in this folder run on a real card, and on the simulated one. Each of the two test
// programs defines `load_gpus_under_test`, and has TRAINER_PROGRAM name the matching trainer.

#include <memory>
#include <vector>

#include "base/error.h"
#include "device/gpu_platform.h"

namespace trainer::testing {

/// Throws an InputError where there is no driver.
std::unique_ptr<GpuPlatform> load_gpus_under_test();

/// Empty where there are none, and the tests are then skipped. A broken CUDA fails them.
inline std::vector<GpuInfo> gpus_under_test() {
  try {
    return load_gpus_under_test()->list();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace trainer::testing
