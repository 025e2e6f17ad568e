#pragma once

#include <memory>
#include <vector>

#include "base/files.h"
#include "base/shape.h"

namespace trainer {

/// Streams float32 arrays to a file, a few rows at a time.
class ArrayWriter {
 public:
  struct Array {
    std::string name;
    Shape shape;
  };

  /// The extension .npy takes one array. Any other gives HDF5, with the array "predictions", or a
  /// group of that name with each of several under its own.
  static std::unique_ptr<ArrayWriter> create(const Path& path, const Path& extension,
                                             const std::vector<Array>& arrays);

  virtual ~ArrayWriter() = default;
  virtual void append(std::size_t array, const float* values, std::int64_t rows) = 0;
  virtual void finish() = 0;
};

}  // namespace trainer
