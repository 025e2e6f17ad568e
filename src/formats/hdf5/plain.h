#pragma once

#include "formats/hdf5/file.h"

namespace trainer {

/// Writes an array that lies in one piece, so that it can be read without the library.
class Hdf5PlainWriter {
 public:
  enum class Type { bytes, floats, integers };  ///< The last have 64 bits.

  Hdf5PlainWriter(Hdf5File& file, const std::string& name, Type type, Shape shape);

  /// The next rows of its first axis.
  void append(const void* numbers, std::int64_t rows);

 private:
  Path path_;
  Type type_;
  Shape shape_;
  Hdf5Handle dataset_;
  std::int64_t written_ = 0;
};

}  // namespace trainer
