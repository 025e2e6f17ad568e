#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace trainer {

/// A PNG file's bytes, from rows of red, green and blue.
std::string encode_rgb_png(std::span<const std::uint8_t> pixels, int width, int height);

}  // namespace trainer
