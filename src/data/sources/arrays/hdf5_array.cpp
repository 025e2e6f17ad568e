#include "data/sources/arrays/hdf5_array.h"

#include <algorithm>
#include <map>

#include "data/cache/cached_copy.h"
#include "data/sources/arrays/joined_array.h"

namespace trainer {
namespace {

using Hdf5Pieces = std::vector<Hdf5Array::Piece>;

Hdf5Pieces require_readable(const Hdf5Array& array, const SourceOptions& options) {
  std::int64_t parts = 0;
  return array.require_readable([&] { options.progress("parts of an array", ++parts); });
}

class HeldArray : public Array {
 public:
  HeldArray(const Hdf5Array& array, SharedDataFile file)
      : file_(std::move(file)),
        format_(array.format()),
        sample_shape_(without_batch(array.shape())),
        stored_(format_.bytes_of(array.shape())) {
    if (!stored_.empty()) {
      array.read_box(Shape(array.shape().size()), array.shape(), stored_.data());
    }
    file_->require_unchanged();
  }

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    file_->glance();
    format_.to_sample(stored_.data() + index * format_.bytes_of(sample_shape_), sample_shape_,
                      sample);
  }

 private:
  SharedDataFile file_;
  NumberFormat format_;
  Shape sample_shape_;
  std::vector<std::byte> stored_;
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
  } while (advance_in_grid(place, run, size));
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
  } while (advance_in_grid(start, box, shape));
}

PlainNumbers plain_numbers_of(const Hdf5Array& array, const CopiedPart& part,
                              const SourceOptions& options) {
  const auto offset = array.contiguous_offset();
  return {offset ? StoredBytes::of(part.original, *offset)
                 : cached_copy(part, options, [&](CopyWriter& copy) { inflate(array, copy); }),
          array.format(), array.shape()};
}

/// Whether a virtual array is no more than ranges of other arrays, end to end.
bool is_concatenation(Hdf5Pieces& pieces) {
  std::ranges::sort(pieces, {}, &Hdf5Array::Piece::first);
  std::int64_t end = 0;
  return std::ranges::all_of(pieces, [&](const Hdf5Array::Piece& piece) {
    return !piece.array.empty() && piece.first == std::exchange(end, piece.end);
  });
}

/// Its sources are read as shards are, which is quicker, and does not keep them all open.
std::unique_ptr<Array> open_concatenation(const Hdf5Pieces& pieces, const Shape& sample_shape,
                                          std::uint64_t held_bytes, const SourceOptions& options) {
  std::vector<Path> files;
  for (const Hdf5Array::Piece& piece : pieces) files.push_back(piece.files[0]);
  const SourceOptions of_sources = options.copies ? options : sharing_copies(files, options);
  std::map<std::pair<Path, std::string>, std::shared_ptr<const Array>> sources;
  std::vector<ArrayRange> ranges;
  for (const Hdf5Array::Piece& piece : pieces) {
    std::shared_ptr<const Array>& source = sources[{piece.files[0], piece.array}];
    if (!source) {
      source = open_hdf5_array(std::make_shared<const DataFile>(piece.files[0]), piece.array,
                               held_bytes / pieces.size(), of_sources, true);
    }
    ranges.push_back({source, piece.first_there, piece.end - piece.first});
    options.progress("files", std::ssize(ranges));
  }
  return join_arrays(std::move(ranges), sample_shape);
}

/// Beside a sample of this size, the library's own time for each call hardly counts.
bool has_chunks_of_one_large_sample(const Hdf5Array& array) {
  constexpr std::uint64_t kLargeSampleBytes = 16U << 10U;
  const std::optional<Shape> chunk = array.chunk();
  return chunk && chunk->front() == 1 && !array.is_compressed() &&
         array.format().bytes_of(without_batch(array.shape())) >= kLargeSampleBytes;
}

}  // namespace

SharedDataFile holder_of(const Hdf5Array& array, const SharedDataFile& opened) {
  return array.file() == opened->path() ? opened : std::make_shared<const DataFile>(array.file());
}

std::unique_ptr<Array> open_hdf5_array(const SharedDataFile& file, const std::string& name,
                                       std::uint64_t held_bytes, const SourceOptions& options,
                                       bool is_source) {
  // The more shards there are, the less each may hold and keep of its chunks.
  std::size_t chunk_cache_bytes = std::min(Hdf5File::kChunkCacheBytes, 16 * held_bytes);
  Hdf5Pieces pieces;
  {
    const Hdf5Array array = open_array_in(*file, name, 0);
    // A source was checked with its virtual array, which may take only the part that is written.
    if (!is_source || array.lies_elsewhere()) pieces = require_readable(array, options);
    const CopiedPart part{holder_of(array, file), name, array.format().bytes_of(array.shape())};
    if (pieces.empty()) {
      if (array.contiguous_offset()) return open_plain(plain_numbers_of(array, part, options));
      if (part.size <= held_bytes) return std::make_unique<HeldArray>(array, part.original);
      if (has_chunks_of_one_large_sample(array)) {
        chunk_cache_bytes = 0;
      } else if (array.chunk() && can_cache_copy(part, options)) {
        return open_plain(plain_numbers_of(array, part, options));
      }
    } else if (is_concatenation(pieces)) {
      return open_concatenation(pieces, without_batch(array.shape()), held_bytes, options);
    }
  }
  return open_through_library(file, name, pieces, chunk_cache_bytes);
}

PlainNumbers plain_numbers_of(const SharedDataFile& file, const std::string& name,
                              const SourceOptions& options) {
  const Hdf5Array array = open_array_in(*file, name, 0);
  require_readable(array, options);
  return plain_numbers_of(
      array, {holder_of(array, file), name, array.format().bytes_of(array.shape())}, options);
}

}  // namespace trainer
