#pragma once

#include <memory>

#include "base/files.h"
#include "base/shape.h"

namespace trainer {

/// Streams a float32 array to a file, a few rows at a time. The file appears only when it is whole.
class ArrayWriter {
 public:
  /// The name's ending chooses the format: .npy, or .h5 with the array "predictions".
  static std::unique_ptr<ArrayWriter> create(const Path& path, const Shape& shape);

  /// Whether an existing file looks like an earlier result, with rows of this shape.
  static bool could_have_written(const Path& path, const Shape& row);

  virtual ~ArrayWriter() = default;
  virtual void append(const float* values, std::int64_t rows) = 0;
  virtual void finish() = 0;
};

}  // namespace trainer
