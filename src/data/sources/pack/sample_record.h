#pragma once

// A decoded image or volume as a pack stores it. Ten 32-bit numbers and its values are deflated
// together. Before them stands their inflated length in 64 bits, and behind them the float that
// means "no data", if it has one. All of it is little-endian.

#include <string>
#include <string_view>

#include "base/sample.h"

namespace trainer {

std::string deflate_sample(const Sample& sample);
/// False if it is damaged.
bool inflate_sample(std::string_view contents, Sample& sample);

}  // namespace trainer
