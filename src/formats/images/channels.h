#pragma once

#include "base/sample.h"

namespace trainer {

/// From grey or RGB, with or without alpha, to 1, 3 or 4 channels, as Pillow's `convert` does:
/// alpha is dropped, and grey is BT.601's luma. Any other count changes nothing. But a drawing that
/// is all in its alpha channel is laid on white, or on black if it is light.
void convert_channels(Sample& image, int channels);

}  // namespace trainer
