#pragma once

// Named byte strings of any length in an HDF5 group: segments 0, 1, ... hold them end to end, and
// each row of `index` has a record's segment, offset, two lengths, encoding and CRC-32.

#include <string>
#include <vector>

#include "data/sources/arrays/data_file.h"
#include "formats/hdf5/plain.h"

namespace trainer {

struct Record {
  enum class Encoding {
    file,    ///< An image's file as it was, so that it decodes to the same values at any scale.
    sample,  ///< See sample_record.h.
  };
  std::string name;
  std::string contents;
  Encoding encoding = Encoding::file;
};

class RecordWriter {
 public:
  RecordWriter(Hdf5File& file, std::string group, std::int64_t count);

  void add(const Record& record);
  void finish();

 private:
  Hdf5File& file_;
  std::string group_;
  Hdf5PlainWriter index_;
  std::vector<std::int64_t> rows_;
  std::string segment_;
  std::int64_t segments_ = 0;
};

/// Any thread may call it.
class RecordReader {
 public:
  RecordReader(const Hdf5File& file, const std::string& group);

  std::int64_t count() const { return count_; }
  std::string name(std::int64_t index) const;
  Record read(std::int64_t index) const;

 private:
  struct Row;
  struct Segment {
    std::uint64_t offset;
    std::int64_t bytes;
  };
  Row row(std::int64_t index) const;

  DataFile file_;
  std::int64_t count_ = 0;
  std::uint64_t index_offset_ = 0;
  std::vector<Segment> segments_;
};

/// Where a pack's array of 64-bit integers starts. Refuses one of another shape.
std::uint64_t offset_of_integers(const Hdf5File& file, const std::string& name, const Shape& shape);

[[noreturn]] void refuse_damaged_pack(const Path& path, const std::string& what);

}  // namespace trainer
