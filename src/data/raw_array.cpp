#include "data/raw_array.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trainer {

RawArray::RawArray(const Path& path, std::uint64_t offset, NumberFormat format, const Shape& shape)
    : file_(File::open(path)),
      offset_(offset),
      format_(format),
      sample_shape_(without_batch(shape)),
      sample_size_(element_count(sample_shape_)) {
  const std::uint64_t room = (std::max(file_.size(), offset) - offset) / format.bytes;
  if (room < static_cast<std::uint64_t>(element_count(shape))) {
    throw InputError(fmt::format("{} is cut short: its {} cannot hold an array of shape {}.",
                                 path.string(), format_bytes(file_.size()), to_string(shape)),
                     "Download or copy it again.");
  }
}

void RawArray::read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const {
  if (format_.bytes == 1 && format_.kind == NumberFormat::Kind::unsigned_integer) {
    file_.read_at(offset_ + index * sample_size_, sample.make_bytes(sample_shape_).data(),
                  sample_size_);
  } else {
    read_floats(index, 1, sample.make_floats(sample_shape_).data());
  }
}

void RawArray::read_floats(std::int64_t first, std::int64_t count, float* values) const {
  const std::size_t numbers = count * sample_size_;
  std::vector<std::byte> stored(numbers * format_.bytes);
  file_.read_at(offset_ + first * sample_size_ * format_.bytes, stored.data(), stored.size());
  format_.to_floats(stored.data(), values, numbers);
}

}  // namespace trainer
