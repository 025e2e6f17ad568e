#include "data/raw_array.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trainer {

RawArray::RawArray(const Path& path, std::uint64_t offset, NumberFormat format, const Shape& shape)
    : file_(File::open(path)),
      offset_(offset),
      format_(format),
      sample_size_(element_count(without_batch(shape))) {
  const std::uint64_t room = (std::max(file_.size(), offset) - offset) / format.bytes;
  if (room < static_cast<std::uint64_t>(element_count(shape))) {
    throw InputError(fmt::format("{} is cut short: its {} cannot hold an array of shape {}.",
                                 path.string(), format_bytes(file_.size()), to_string(shape)),
                     "Download or copy it again.");
  }
}

void RawArray::read(std::int64_t first, std::int64_t count, float* values) const {
  const std::size_t numbers = count * sample_size_;
  stored_.resize(numbers * format_.bytes);
  file_.read_at(offset_ + first * sample_size_ * format_.bytes, stored_.data(), stored_.size());
  format_.to_floats(stored_.data(), values, numbers);
}

}  // namespace trainer
