#include "data/sources/arrays/hdf5_array.h"

#include <algorithm>

#include "data/cache/cached_copy.h"
#include "formats/hdf5.h"

namespace trainer {
namespace {

/// Whole chunks are read only once, so keeping them would only cost memory.
constexpr std::size_t kNoChunkCache = 0;

Hdf5Array open_readable(const Path& path, const std::string& name, std::size_t chunk_cache_bytes) {
  Hdf5Array array = Hdf5File::open(path, chunk_cache_bytes).find_array(name).value();
  array.require_readable();
  return array;
}

class HeldArray : public Array {
 public:
  explicit HeldArray(const Hdf5Array& array)
      : format_(array.format()),
        sample_shape_(without_batch(array.shape())),
        stored_(format_.bytes_of(array.shape())) {
    if (!stored_.empty()) {
      array.read_box(Shape(array.shape().size()), array.shape(), stored_.data());
    }
  }

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    format_.to_sample(stored_.data() + index * format_.bytes_of(sample_shape_), sample_shape_,
                      sample);
  }

 private:
  NumberFormat format_;
  Shape sample_shape_;
  std::vector<std::byte> stored_;
};

class LibraryArray : public Array {
 public:
  explicit LibraryArray(Hdf5Array array) : array_(std::move(array)), format_(array_.format()) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    const Shape shape = without_batch(array_.shape());
    if (!format_.is_byte()) return array_.read(index, 1, sample.make_floats(shape).data());
    array_.read_box(with_batch(index, Shape(shape.size())), with_batch(1, shape),
                    sample.make_bytes(shape).data());
  }
  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    array_.read(first, count, values);
  }

 private:
  Hdf5Array array_;
  NumberFormat format_;
};

/// A box of whole chunks that fits in a few megabytes, grown along the fastest axes first.
Shape box_of_chunks(const Hdf5Array& array, const NumberFormat& format) {
  constexpr std::uint64_t kBoxBytes = 8U << 20U;
  const Shape& shape = array.shape();
  Shape box = array.chunk().value_or(Shape(shape.size(), 1));
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const auto times = static_cast<std::int64_t>(kBoxBytes / format.bytes_of(box));
    box[axis] = std::min(box[axis] * std::max<std::int64_t>(times, 1), shape[axis]);
  }
  return box;
}

/// Counts through a grid, in steps of `step` below `end`. False after its last place.
bool advance(Shape& place, const Shape& step, const Shape& end) {
  for (std::size_t axis = place.size(); axis-- > 0; place[axis] = 0) {
    place[axis] += step[axis];
    if (place[axis] < end[axis]) return true;
  }
  return false;
}

/// Writes a box as runs: pieces that are contiguous in the whole array too.
void write_box(std::string_view stored, const Shape& start, const Shape& size, const Shape& whole,
               CopyWriter& copy) {
  const std::size_t number_bytes = stored.size() / element_count(size);
  Shape run(size.size(), 1);
  for (std::size_t axis = size.size(); axis-- > 0;) {
    run[axis] = size[axis];
    if (size[axis] < whole[axis]) break;
  }
  const std::size_t run_bytes = element_count(run) * number_bytes;
  Shape place(size.size());
  do {
    std::uint64_t index = 0;
    for (std::size_t axis = 0; axis < size.size(); ++axis) {
      index = index * whole[axis] + start[axis] + place[axis];
    }
    copy.write_at(index * number_bytes, stored.substr(0, run_bytes));
    stored.remove_prefix(run_bytes);
  } while (advance(place, run, size));
}

void inflate(const Hdf5Array& array, CopyWriter& copy) {
  const Shape& shape = array.shape();
  if (element_count(shape) == 0) return;
  const NumberFormat format = array.format();
  const Shape box = box_of_chunks(array, format);
  Shape start(shape.size()), size = box;
  std::string stored;
  do {
    for (std::size_t i = 0; i < box.size(); ++i) size[i] = std::min(box[i], shape[i] - start[i]);
    stored.resize(format.bytes_of(size));
    array.read_box(start, size, stored.data());
    write_box(stored, start, size, shape, copy);
  } while (advance(start, box, shape));
}

PlainNumbers plain_numbers_of(const Hdf5Array& array, const std::string& name,
                              const SourceOptions& options) {
  const NumberFormat format = array.format();
  if (const auto plain = array.contiguous()) {
    return {File::open(plain->file), plain->offset, format, array.shape()};
  }
  return {cached_copy(array.file(), name, format.bytes_of(array.shape()), options,
                      [&](CopyWriter& copy) { inflate(array, copy); }),
          0, format, array.shape()};
}

}  // namespace

std::unique_ptr<Array> open_hdf5_array(const Path& path, const std::string& name,
                                       std::uint64_t held_bytes, const SourceOptions& options) {
  {
    Hdf5Array array = open_readable(path, name, kNoChunkCache);
    if (array.contiguous()) return open_plain(plain_numbers_of(array, name, options));
    const NumberFormat format = array.format();
    const std::uint64_t bytes = format.bytes_of(array.shape());
    if (bytes <= held_bytes) return std::make_unique<HeldArray>(array);

    // Beside a sample of this size, the library's own time for each call hardly counts.
    constexpr std::uint64_t kLargeSampleBytes = 16U << 10U;
    const std::optional<Shape> chunk = array.chunk();
    if (chunk && chunk->front() == 1 && !array.is_compressed() &&
        format.bytes_of(without_batch(array.shape())) >= kLargeSampleBytes) {
      return std::make_unique<LibraryArray>(std::move(array));
    }
    // A virtual array's files can change unnoticed, so no copy of it is kept.
    if (chunk && can_cache_copy(array.file(), name, bytes, options)) {
      return open_plain(plain_numbers_of(array, name, options));
    }
  }
  return std::make_unique<LibraryArray>(open_readable(path, name, Hdf5File::kChunkCacheBytes));
}

PlainNumbers plain_numbers_of(const Path& path, const std::string& name,
                              const SourceOptions& options) {
  return plain_numbers_of(open_readable(path, name, kNoChunkCache), name, options);
}

}  // namespace trainer
