#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainer {

/// Dimensions, slowest first: batch, then space, then channels.
using Shape = std::vector<std::int64_t>;

/// A size that the data decides.
inline constexpr std::int64_t kFree = -1;

/// The most elements in one tensor. It is cuDNN's limit, and lets kernels index with 32 bits.
inline constexpr std::int64_t kMaxElements = (std::int64_t{1} << 31) - 1;

/// Saturates rather than overflows, so that absurd shapes can be refused by their size.
std::int64_t element_count(const Shape& shape);

Shape with_batch(std::int64_t batch, const Shape& sample);
Shape without_batch(const Shape& shape);

/// The size of an image or a volume: its shape without the channels.
inline Shape without_last(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

inline Shape with_last(Shape shape, std::int64_t size) {
  shape.push_back(size);
  return shape;
}

/// Such as "(28, 28, 1)".
std::string to_string(const Shape& shape);

}  // namespace trainer
