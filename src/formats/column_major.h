#pragma once

#include <string_view>
#include <vector>

#include "base/sample.h"
#include "formats/number_format.h"

namespace trainer {

/// Fills a volume from numbers whose first axis varies fastest, as they arrive. It turns a few
/// slices at a time, so there is never a second copy of the whole.
class ColumnMajorFiller {
 public:
  /// `sample` has its shape, of three or four axes, and holds floats unless the numbers are bytes.
  ColumnMajorFiller(const NumberFormat& format, Sample& sample);

  /// What comes after the last number is ignored.
  void take(std::string_view bytes);
  bool is_whole() const { return channel_ == channels_; }

 private:
  template <class Value>
  void turn_slab(std::int64_t slices);

  NumberFormat format_;
  Sample& sample_;
  std::int64_t width_, height_, depth_, channels_;
  std::int64_t slice_ = 0, channel_ = 0;  ///< Where the slab begins.
  std::vector<std::byte> slab_;
};

}  // namespace trainer
