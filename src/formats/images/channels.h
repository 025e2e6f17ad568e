#pragma once

#include <string>

#include "base/sample.h"

namespace trainer {

/// From grey or RGB, with or without alpha, to 1, 3 or 4 channels, as Pillow's `convert` does:
/// alpha is dropped, and grey is BT.601's luma. Any other count changes nothing.
void convert_channels(Sample& image, int channels);

/// Leaves one channel. Refuses true colours, which say nothing about the order of the classes.
void keep_mask_channel(Sample& mask, const std::string& name);

}  // namespace trainer
