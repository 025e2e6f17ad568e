#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "data/sources/arrays/hdf5_array.h"

namespace trainer {
namespace {

class LibraryArray : public Array {
 public:
  LibraryArray(const SharedDataFile& file, std::string name,
               const std::vector<Hdf5Array::Piece>& pieces, std::size_t chunk_cache_bytes)
      : file_(file), name_(std::move(name)), kept_(open_array_in(*file, name_, chunk_cache_bytes)) {
    const Hdf5Array& array = kept_.value();
    format_ = array.format();
    sample_shape_ = without_batch(array.shape());
    watched_.push_back({0, array.shape()[0], holder_of(array, file)});
    std::map<Path, SharedDataFile> others;
    for (const Hdf5Array::Piece& piece : pieces) {
      for (const Path& path : piece.files) {
        if (!others.contains(path)) others[path] = std::make_shared<const DataFile>(path);
        watched_.push_back({piece.first, piece.end, others[path]});
      }
    }
    require_descriptors(std::ssize(others));
    if (pieces.empty() && !may_keep_file_open()) kept_.reset();
  }

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    read_patch(index, Patch::all_of(sample_shape_), sample);
  }

  bool read_patch(std::int64_t index, const Patch& patch, Sample& sample) const override {
    Shape origin(sample_shape_.size()), shape = sample_shape_;
    std::ranges::copy(patch.origin, origin.begin());
    std::ranges::copy(patch.size, shape.begin());
    std::vector<std::byte> stored(format_.bytes_of(shape));
    reading_rows(index, 1, [&](const Hdf5Array& array) {
      array.read_box(with_batch(index, origin), with_batch(1, shape), stored.data());
    });
    format_.to_sample(stored.data(), shape, sample);
    return true;
  }

  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    reading_rows(first, count, [&](const Hdf5Array& array) { array.read(first, count, values); });
  }

  std::uint64_t decoding_bytes(std::int64_t /*index*/, std::uint64_t decoded) const override {
    return decoded + format_.bytes_of(sample_shape_);
  }

  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    std::uint64_t all = 0;
    for (const Watched& one : watched_) {
      if (one.touches(index, 1)) all = stable_hash(std::to_string(one.file->stamp()), all);
    }
    return all;
  }

 private:
  struct Watched {
    std::int64_t first, end;
    SharedDataFile file;

    bool touches(std::int64_t row, std::int64_t count) const {
      return row < end && row + count > first;
    }
  };

  /// The library keeps every source open, and takes one that it cannot open for a missing one.
  void require_descriptors(std::int64_t sources) const {
    constexpr std::int64_t kForOtherUses = 64;
    // The validation data may have as many, and none is opened before it is read.
    if (sources == 0 || 2 * sources + kForOtherUses <= spare_descriptors()) return;
    throw InputError(
        fmt::format("{} in {} is woven from {}, which is more than may be open at once.",
                    in_quotes(name_), file_->path().string(), counted(sources, "file")),
        fmt::format("Allow more with 'ulimit -n {}', or save it as an array that is not virtual.",
                    4 * (sources + kForOtherUses)));
  }

  /// A change to a file explains any failure, and spoils any success.
  void reading_rows(std::int64_t first, std::int64_t count,
                    const std::function<void(const Hdf5Array&)>& read_from) const {
    const auto require_unchanged = [&] {
      watched_[0].file->require_unchanged();
      for (const Watched& one : std::span(watched_).subspan(1)) {
        if (one.touches(first, count)) one.file->require_in_place();
      }
    };
    require_unchanged();
    try {
      kept_ ? read_from(*kept_) : read_from(open_array_in(*file_, name_, 0));
    } catch (const InputError&) {
      require_unchanged();
      throw;
    }
    require_unchanged();
  }

  SharedDataFile file_;
  std::string name_;
  std::optional<Hdf5Array> kept_;
  NumberFormat format_;
  Shape sample_shape_;
  std::vector<Watched> watched_;  ///< The file that holds it, and then those of its pieces.
};

}  // namespace

Hdf5Array open_array_in(const DataFile& file, const std::string& name,
                        std::size_t chunk_cache_bytes) {
  file.require_in_place();
  std::optional<Hdf5Array> array = Hdf5File::open(file.path(), chunk_cache_bytes).find_array(name);
  if (array) return *std::move(array);
  throw InputError(
      fmt::format("{} in {} can no longer be read.", in_quotes(name), file.path().string()),
      "Leave the file, and those that it links to, as they are during the run.");
}

std::unique_ptr<Array> open_through_library(const SharedDataFile& file, const std::string& name,
                                            const std::vector<Hdf5Array::Piece>& pieces,
                                            std::size_t chunk_cache_bytes) {
  return std::make_unique<LibraryArray>(file, name, pieces, chunk_cache_bytes);
}

}  // namespace trainer
