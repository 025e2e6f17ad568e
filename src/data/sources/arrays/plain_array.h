#pragma once

// Every format of arrays comes down to numbers that lie in one piece in a file: the user's own
// where it can be, or else a copy in the cache. One system call then reads a sample.

#include <memory>

#include "data/sources/arrays/data_file.h"
#include "data/sources/source.h"
#include "formats/number_format.h"

namespace trainer {

/// In row-major order.
struct PlainNumbers {
  StoredBytes bytes;
  NumberFormat format;
  Shape shape;
};

/// Samples along the first axis. Refuses a file that is too short for the shape.
std::unique_ptr<Array> open_plain(PlainNumbers numbers);

/// The same with each sample's axes in reverse.
std::unique_ptr<Array> with_axes_reversed(std::unique_ptr<Array> array);

/// Samples along the last axis, each with its axes in reverse: a column-major array as NumPy or
/// MATLAB shows it. Each is scattered over the whole file, so they are gathered in the cache.
std::unique_ptr<Array> open_column_major(PlainNumbers numbers, const std::string& name,
                                         const SourceOptions& options);

}  // namespace trainer
