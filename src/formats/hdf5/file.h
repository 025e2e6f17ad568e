#pragma once

// The little of HDF5 that the project needs. Any thread may call it. It takes no file locks,
// which network file systems often lack.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/files.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/number_format.h"

namespace trainer {

/// An HDF5 identifier that closes itself.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(std::int64_t id = -1) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(other.release()) {}
  Hdf5Handle& operator=(Hdf5Handle&&) = delete;
  ~Hdf5Handle();

  operator std::int64_t() const { return id_; }  // NOLINT(google-explicit-constructor)
  std::int64_t release();

 private:
  std::int64_t id_;
};

/// A numeric data set, read and written as floats, by ranges of its first axis.
class Hdf5Array {
 public:
  /// Samples whose values lie in other files: those of a virtual array's sources, or raw ones.
  struct Piece {
    std::int64_t first = 0, end = 0;
    std::vector<Path> files;
    /// Set where they are simply consecutive samples of this array in the first of the files.
    std::string array;
    std::int64_t first_there = 0;
  };
  /// Called often during a long search. It may throw to stop.
  using Tick = std::function<void()>;
  /// Gives so many values from `first` on, in row-major order. They last until the next call.
  using Fetch = std::function<const float*(std::int64_t first, std::int64_t count)>;

  static Fetch from_memory(const float* values) {
    return [values](std::int64_t first, std::int64_t /*count*/) { return values + first; };
  }

  const Hdf5Handle& handle() const { return dataset_; }
  const Shape& shape() const { return shape_; }
  /// The file that holds it: behind an external link, another than the one that was opened.
  Path file() const;
  /// Of what `read_box` gives: as stored, or floats where the file's numbers are unusual.
  NumberFormat format() const;
  /// The shape of its chunks, if it has any.
  std::optional<Shape> chunk() const;
  bool is_compressed() const;
  /// It is virtual, or has its values in raw files.
  bool lies_elsewhere() const;
  /// Refuses an array that the library cannot read, or would silently read as zeros.
  std::vector<Piece> require_readable(const Tick& tick) const;
  /// In `file`, if the numbers lie in one piece, and so can be read without the library.
  std::optional<std::uint64_t> contiguous_offset() const;
  void read(std::int64_t first, std::int64_t count, float* values) const;
  void read_box(const Shape& start, const Shape& size, void* numbers) const;
  void write(std::int64_t first, std::int64_t count, const float* values);
  /// All values of an array that `create_array` has just made. It needs no `flush`.
  void write_whole(const Fetch& fetch);
  /// Reports a failure to write, which closing would hide.
  void flush();

 private:
  friend class Hdf5File;
  Hdf5Array(Hdf5Handle dataset, Path path, std::string name);

  Hdf5Handle dataset_;
  Path path_;
  std::string name_;
  Shape shape_;
};

class Hdf5File {
 public:
  static constexpr std::size_t kMaxLinks = 100'000;
  static constexpr std::int64_t kMaxGroupDepth = 100;
  static constexpr std::size_t kMaxTextBytes = 256U << 20U;
  /// Each array's cache of inflated chunks. The library's 1 MiB is smaller than many a chunk.
  static constexpr std::size_t kChunkCacheBytes = 64U << 20U;

  static bool has_signature(const File& file);
  static Hdf5File open(const Path& path, std::size_t chunk_cache_bytes = kChunkCacheBytes);
  /// Everything in a new file carries a checksum.
  static Hdf5File create(const Path& path);

  const Hdf5Handle& handle() const { return file_; }
  const Path& path() const { return path_; }

  /// The paths of all that it holds.
  Names names() const;
  /// Those of the data sets that hold numbers and have at least one axis.
  Names array_names() const;
  std::optional<Hdf5Array> find_array(const std::string& name) const;
  Hdf5Array create_array(const std::string& name, const Shape& shape);

  /// UTF-8, stored as an array of bytes.
  std::string read_text(const std::string& name) const;
  void write_text(const std::string& name, const std::string& text);

  /// Attributes of the root group.
  std::optional<std::int64_t> attribute(const char* name) const;
  void set_attribute(const char* name, std::int64_t value);

  /// Throws if anything could not be written. Its arrays must be closed first.
  void close();

 private:
  Hdf5File(Hdf5Handle file, Path path) : file_(std::move(file)), path_(std::move(path)) {}
  Hdf5Handle create_dataset(const std::string& name, const Shape& shape, std::int64_t type);

  Hdf5Handle file_;
  Path path_;
};

}  // namespace trainer
