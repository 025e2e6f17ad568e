#include "formats/column_major.h"

#include <algorithm>
#include <cstring>

namespace trainer {

ColumnMajorFiller::ColumnMajorFiller(const NumberFormat& format, Sample& sample)
    : format_(format),
      sample_(sample),
      width_(sample.shape()[0]),
      height_(sample.shape()[1]),
      depth_(sample.shape().size() == 4 ? sample.shape()[2] : 1),
      channels_(sample.shape().back()) {}

void ColumnMajorFiller::take(std::string_view bytes) {
  constexpr std::int64_t kSlices = 16;  // As floats, they fill a line of the processor's cache.
  while (!bytes.empty() && !is_whole()) {
    const std::int64_t slices = std::min(kSlices, depth_ - slice_);
    const std::size_t whole = format_.bytes_of({slices, height_, width_});
    slab_.reserve(whole);
    const auto piece = std::as_bytes(std::span(bytes.substr(0, whole - slab_.size())));
    slab_.insert(slab_.end(), piece.begin(), piece.end());
    bytes.remove_prefix(piece.size());
    if (slab_.size() < whole) return;
    sample_.holds_bytes() ? turn_slab<std::uint8_t>(slices) : turn_slab<float>(slices);
    slab_.clear();
    slice_ = (slice_ + slices) % depth_;
    if (slice_ == 0) ++channel_;
  }
}

template <class Value>
void ColumnMajorFiller::turn_slab(std::int64_t slices) {
  std::vector<Value> rows(slices * width_);
  for (std::int64_t y = 0; y < height_; ++y) {
    for (std::int64_t z = 0; z < slices; ++z) {
      const std::byte* stored = &slab_[(z * height_ + y) * width_ * format_.bytes];
      if constexpr (sizeof(Value) == 1) {
        std::memcpy(&rows[z * width_], stored, width_);
      } else {
        format_.to_floats(stored, &rows[z * width_], width_);
      }
    }
    for (std::int64_t x = 0; x < width_; ++x) {
      Value* to = &sample_.values<Value>()[((x * height_ + y) * depth_ + slice_) * channels_];
      for (std::int64_t z = 0; z < slices; ++z) to[z * channels_ + channel_] = rows[z * width_ + x];
    }
  }
}

}  // namespace trainer
