#pragma once

#include <memory>
#include <string>

#include "device/device.h"

namespace trainer {

/// The back end on oneDNN and OpenMP. Its work is done when a call returns. It refuses a precision
/// that the processor lacks.
std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options);

/// Such as "oneDNN 2.6.3".
std::string cpu_library_version();

}  // namespace trainer
