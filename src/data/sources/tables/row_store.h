#pragma once

#include <span>
#include <vector>

#include "base/files.h"
#include "data/cache/open_file.h"

namespace trainer {

/// Rows of floats, in memory while they are few, and beyond that in a nameless file in the cache
/// folder, which vanishes with the process.
class RowStore {
 public:
  RowStore(std::size_t width, Path cache_folder)
      : width_(width), cache_folder_(std::move(cache_folder)) {}

  std::size_t width() const { return width_; }
  std::int64_t size() const { return rows_; }

  /// A copy of these rows, in this order.
  RowStore select(const std::vector<std::int32_t>& rows) const;

  void append(std::span<const float> row);
  /// Many threads may read at once.
  void read(std::int64_t first, std::int64_t count, std::vector<float>& rows) const;

 private:
  void spill();

  std::size_t width_;
  Path cache_folder_;
  std::int64_t rows_ = 0;
  OpenFile file_;
  std::size_t spilled_ = 0;  ///< Values in the file. Those after them are `held_`.
  std::vector<float> held_;
};

}  // namespace trainer
