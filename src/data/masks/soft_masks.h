#pragma once

// Black-and-white masks that JPEG or a smoothing filter has given greys.

#include "base/files.h"
#include "base/sample.h"

namespace trainer {

/// Leaves 0 and 255 in one channel. Refuses a mask that was anything else before it was saved.
void sharpen_lossy_mask(Sample& mask, const Path& path);

/// Leaves 0 and 255, if greys lie only on the way from black to white. Other masks stay as they
/// are.
void sharpen_smoothed_mask(Sample& mask);

}  // namespace trainer
