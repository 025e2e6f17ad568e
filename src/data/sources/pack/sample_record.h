#pragma once

// A decoded image or volume as a pack stores it: ten 32-bit numbers, and then
// its values. All of it is little-endian.

#include "base/sample.h"

namespace trainer {

void write_record(const Sample& sample, const Shape& stored_size, std::vector<std::byte>& record);

/// False if it is no whole record.
bool read_record(std::span<const std::byte> record, Sample& sample, Shape& stored_size);

}  // namespace trainer
