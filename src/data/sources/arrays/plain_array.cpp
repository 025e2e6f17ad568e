#include "data/sources/arrays/plain_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "data/cache/cached_copy.h"
#include "formats/axes.h"

namespace trainer {
namespace {

void require_whole(const PlainNumbers& numbers) {
  const std::uint64_t size = numbers.file.size();
  if (numbers.format.bytes_of(numbers.shape) <= size - std::min(size, numbers.offset)) return;
  throw InputError(
      fmt::format("{} is cut short: its {} cannot hold an array of shape {}.",
                  numbers.file.path().string(), format_bytes(size), to_string(numbers.shape)),
      "Download or copy it again.");
}

class PlainArray : public Array {
 public:
  explicit PlainArray(PlainNumbers numbers)
      : numbers_(std::move(numbers)),
        sample_shape_(without_batch(numbers_.shape)),
        sample_bytes_(numbers_.format.bytes_of(sample_shape_)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    if (numbers_.format.is_byte()) {
      read_stored(index, 1, sample.make_bytes(sample_shape_).data());
    } else {
      read_floats(index, 1, sample.make_floats(sample_shape_).data());
    }
  }

  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    thread_local std::vector<std::byte> stored;
    stored.resize(count * sample_bytes_);
    read_stored(first, count, stored.data());
    numbers_.format.to_floats(stored.data(), values, stored.size() / numbers_.format.bytes);
  }

 private:
  void read_stored(std::int64_t first, std::int64_t count, void* bytes) const {
    numbers_.file.read_at(numbers_.offset + first * sample_bytes_, bytes, count * sample_bytes_);
  }

  PlainNumbers numbers_;
  Shape sample_shape_;
  std::uint64_t sample_bytes_;
};

class ReversedArray : public Array {
 public:
  explicit ReversedArray(std::unique_ptr<Array> stored) : stored_(std::move(stored)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    stored_->read(index, hint, sample);
    reverse_axes(sample);
  }
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    const std::optional<std::uint64_t> stored = stored_->stamp(index);
    return stored ? std::optional(stable_hash("reversed", *stored)) : std::nullopt;
  }

 private:
  std::unique_ptr<Array> stored_;
};

/// The file is a matrix with one column for each sample. It is turned a tile at a time.
void transpose(const PlainNumbers& numbers, CopyWriter& copy) {
  const auto bytes = static_cast<std::int64_t>(numbers.format.bytes);
  const std::int64_t columns = numbers.shape.back();
  const std::int64_t rows = element_count(numbers.shape) / columns;
  constexpr std::int64_t kTileRows = 1024, kTileRowBytes = 4096;
  std::string tile, turned;
  for (std::int64_t left = 0; left < columns; left += kTileRowBytes / bytes) {
    const std::int64_t width = std::min(kTileRowBytes / bytes, columns - left);
    for (std::int64_t top = 0; top < rows; top += kTileRows) {
      const std::int64_t height = std::min(kTileRows, rows - top);
      tile.resize(height * width * bytes);
      turned.resize(height * bytes);
      for (std::int64_t y = 0; y < height; ++y) {
        numbers.file.read_at(numbers.offset + ((top + y) * columns + left) * bytes,
                             &tile[y * width * bytes], width * bytes);
      }
      for (std::int64_t x = 0; x < width; ++x) {
        for (std::int64_t y = 0; y < height; ++y) {
          std::memcpy(&turned[y * bytes], &tile[(y * width + x) * bytes], bytes);
        }
        copy.write_at(((left + x) * rows + top) * bytes, turned);
      }
    }
  }
}

}  // namespace

std::unique_ptr<Array> open_plain(PlainNumbers numbers) {
  require_whole(numbers);
  return std::make_unique<PlainArray>(std::move(numbers));
}

std::unique_ptr<Array> with_axes_reversed(std::unique_ptr<Array> array) {
  return std::make_unique<ReversedArray>(std::move(array));
}

std::unique_ptr<Array> open_column_major(PlainNumbers numbers, const Path& original,
                                         const std::string& name, const SourceOptions& options) {
  require_whole(numbers);
  if (element_count(numbers.shape) > numbers.shape.back()) {
    numbers.file =
        cached_copy(original, name + " transposed", numbers.format.bytes_of(numbers.shape), options,
                    [&](CopyWriter& copy) { transpose(numbers, copy); });
    numbers.offset = 0;
  }
  std::rotate(numbers.shape.begin(), numbers.shape.end() - 1, numbers.shape.end());
  return with_axes_reversed(open_plain(std::move(numbers)));
}

}  // namespace trainer
