#pragma once

#include <vector>

#include "data/source.h"
#include "formats/number_format.h"

namespace trainer {

/// An array whose numbers lie in one piece in a file, in row-major order.
class RawArray : public Array {
 public:
  /// Refuses a file that is too short for the shape.
  RawArray(const Path& path, std::uint64_t offset, NumberFormat format, const Shape& shape);

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override;
  void read_floats(std::int64_t first, std::int64_t count, float* values) const override;

 private:
  File file_;
  std::uint64_t offset_;
  NumberFormat format_;
  Shape sample_shape_;
  std::size_t sample_size_;
};

}  // namespace trainer
