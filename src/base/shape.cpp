#include "base/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

namespace trainer {

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) {
      count = std::numeric_limits<std::int64_t>::max();
    }
  }
  return count;
}

Shape with_batch(std::int64_t batch, const Shape& sample) {
  Shape shape{batch};
  for (const std::int64_t size : sample) shape.push_back(size);
  return shape;
}

Shape without_batch(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(size < 0 ? "None" : std::to_string(size));
  return fmt::format("({})", fmt::join(sizes, ", "));
}

}  // namespace trainer
