#include "data/sources/arrays/plain_array.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "data/cache/cached_copy.h"
#include "data/sources/wrapped_array.h"
#include "formats/axes.h"

namespace trainer {
namespace {

void require_whole(const PlainNumbers& numbers) {
  if (numbers.format.bytes_of(numbers.shape) <= numbers.bytes.count) return;
  const DataFile& file = *numbers.bytes.original;
  throw InputError(
      fmt::format("{} is cut short: its {} cannot hold an array of shape {}.", file.path().string(),
                  format_bytes(file.size()), to_string(numbers.shape)),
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
      numbers_.bytes.read(index * sample_bytes_, sample.make_bytes(sample_shape_).data(),
                          sample_bytes_);
    } else {
      read_floats(index, 1, sample.make_floats(sample_shape_).data());
    }
  }

  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    constexpr std::uint64_t kAtOnce = 1U << 20U;
    thread_local std::vector<std::byte> stored;
    const NumberFormat& format = numbers_.format;
    for (std::uint64_t done = 0; done < count * sample_bytes_; done += kAtOnce) {
      stored.resize(std::min(kAtOnce, count * sample_bytes_ - done));
      numbers_.bytes.read(first * sample_bytes_ + done, stored.data(), stored.size());
      format.to_floats(stored.data(), values + done / format.bytes, stored.size() / format.bytes);
    }
  }

  bool read_patch(std::int64_t index, const Patch& patch, Sample& sample) const override {
    // Reading across a gap of this size is quicker than another call.
    constexpr std::uint64_t kNearBytes = 8U << 10U;
    const std::size_t rank = patch.size.size();
    const std::size_t cell_bytes = sample_bytes_ / element_count(patch.whole);
    // Each read takes a run: one position of the axes before `along`, and all of those after it.
    Patch run = Patch::all_of(patch.whole);
    std::size_t along = 0;
    for (;; ++along) {
      run.size[along] = 1;
      if (along + 1 == rank || element_count(run.size) * cell_bytes <= kNearBytes) break;
    }
    run.size[along] = patch.size[along];
    std::vector<std::byte> stored(element_count(run.size) * cell_bytes);
    std::vector<std::byte> gathered(element_count(patch.size) * cell_bytes);
    Shape place(rank);
    do {
      std::int64_t cell = index;
      for (std::size_t axis = 0; axis < rank; ++axis) {
        if (axis <= along) run.origin[axis] = patch.origin[axis] + place[axis];
        cell = cell * patch.whole[axis] + run.origin[axis];
      }
      numbers_.bytes.read(cell * cell_bytes, stored.data(), stored.size());
      copy_overlap(stored.data(), run, gathered.data(), patch, cell_bytes);
    } while (advance_in_grid(place, run.size, patch.size));
    Shape shape = sample_shape_;
    std::ranges::copy(patch.size, shape.begin());
    numbers_.format.to_sample(gathered.data(), shape, sample);
    return true;
  }

  std::optional<std::uint64_t> stamp(std::int64_t /*index*/) const override {
    return stable_hash(std::to_string(numbers_.bytes.offset), numbers_.bytes.original->stamp());
  }

 private:
  PlainNumbers numbers_;
  Shape sample_shape_;
  std::uint64_t sample_bytes_;
};

class ReversedArray : public WrappedArray {
 public:
  using WrappedArray::WrappedArray;

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    inner().read(index, hint, sample);
    reverse_axes(sample);
  }
  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    return std::max(inner().decoding_bytes(index, decoded), 2 * decoded);
  }
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    const std::optional<std::uint64_t> stored = inner().stamp(index);
    return stored ? std::optional(stable_hash("reversed", *stored)) : std::nullopt;
  }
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
        numbers.bytes.read(((top + y) * columns + left) * bytes, &tile[y * width * bytes],
                           width * bytes);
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

std::unique_ptr<Array> open_column_major(PlainNumbers numbers, const std::string& name,
                                         const SourceOptions& options) {
  require_whole(numbers);
  if (element_count(numbers.shape) > numbers.shape.back()) {
    numbers.bytes = cached_copy(
        {numbers.bytes.original, name + " transposed", numbers.format.bytes_of(numbers.shape)},
        options, [&](CopyWriter& copy) { transpose(numbers, copy); });
  }
  std::rotate(numbers.shape.begin(), numbers.shape.end() - 1, numbers.shape.end());
  return with_axes_reversed(open_plain(std::move(numbers)));
}

}  // namespace trainer
