#pragma once

// For this folder's sources only: what a virtual array says about where its values come from.

#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"

namespace trainer {

struct Hdf5Mapping {
  struct Rows {
    std::int64_t first = 0, end = 0;
  };

  /// The rows that it takes from a source of this shape. Nothing if that lacks some of its values.
  std::optional<Rows> rows_in(const Shape& source) const;

  std::string file, array;
  Rows rows;  ///< Of the virtual array.
  std::int64_t values = 0;
  /// The corners of what it takes. Empty where that is all of the source.
  Shape source_first, source_end;
};

struct Hdf5Mappings {
  std::vector<Hdf5Mapping> all;
  std::optional<std::int64_t> first_unmapped_row;
};

/// Mappings without an end are cut to the array's shape, and patterns of names are spelt out.
Hdf5Mappings mappings_of(std::int64_t creation, const Shape& shape);

}  // namespace trainer
