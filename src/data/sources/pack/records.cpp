#include "data/sources/pack/records.h"

#include <fmt/format.h>
#include <zlib.h>

#include "base/error.h"

namespace trainer {
namespace {

constexpr std::int64_t kRowWidth = 6;
constexpr std::size_t kSegmentBytes = 64U << 20U;

std::int64_t checksum_of(std::string_view bytes) {
  return static_cast<std::int64_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::uint64_t offset_of(const Hdf5File& file, const std::string& name, const Shape& shape,
                        std::size_t width) {
  const std::optional<Hdf5Array> array = file.find_array(name);
  const std::uint64_t offset = array ? array->contiguous_offset().value_or(UINT64_MAX) : UINT64_MAX;
  const std::uint64_t size = std::filesystem::file_size(file.path());
  if (!array || array->shape() != shape || array->format().bytes != width || offset > size ||
      array->format().bytes_of(shape) > size - offset) {
    refuse_damaged_pack(file.path(), in_quotes(name));
  }
  return offset;
}

}  // namespace

void refuse_damaged_pack(const Path& path, const std::string& what) {
  throw InputError(fmt::format("the pack {} is damaged at {}.", path.string(), what),
                   "Copy it again, or run 'trainer pack' again.");
}

std::uint64_t offset_of_integers(const Hdf5File& file, const std::string& name,
                                 const Shape& shape) {
  return offset_of(file, name, shape, sizeof(std::int64_t));
}

RecordWriter::RecordWriter(Hdf5File& file, std::string group, std::int64_t count)
    : file_(file),
      group_(std::move(group)),
      index_(file, group_ + "/index", Hdf5PlainWriter::Type::integers, {count, kRowWidth}) {}

void RecordWriter::add(const Record& record) {
  rows_.insert(
      rows_.end(),
      {segments_, std::ssize(segment_), std::ssize(record.name), std::ssize(record.contents),
       static_cast<std::int64_t>(record.encoding), checksum_of(record.contents)});
  segment_.append(record.name).append(record.contents);
  if (segment_.size() >= kSegmentBytes) finish();
}

void RecordWriter::finish() {
  if (rows_.empty()) return;
  Hdf5PlainWriter(file_, fmt::format("{}/{}", group_, segments_++), Hdf5PlainWriter::Type::bytes,
                  {std::ssize(segment_)})
      .append(segment_.data(), std::ssize(segment_));
  index_.append(rows_.data(), std::ssize(rows_) / kRowWidth);
  segment_.clear();
  rows_.clear();
}

struct RecordReader::Row {
  std::int64_t segment, offset, name_bytes, bytes, encoding, checksum;
};

RecordReader::RecordReader(const Hdf5File& file, const std::string& group) : file_(file.path()) {
  if (const std::optional<Hdf5Array> index = file.find_array(group + "/index")) {
    count_ = index->shape()[0];
  }
  index_offset_ = offset_of_integers(file, group + "/index", {count_, kRowWidth});
  while (true) {
    const std::string name = fmt::format("{}/{}", group, segments_.size());
    const std::optional<Hdf5Array> segment = file.find_array(name);
    if (!segment) break;
    const std::int64_t bytes = segment->shape()[0];
    segments_.push_back({offset_of(file, name, {bytes}, 1), bytes});
  }
}

RecordReader::Row RecordReader::row(std::int64_t index) const {
  Row found{};
  file_.read_at(index_offset_ + index * sizeof found, &found, sizeof found);
  const auto is_within = [](std::int64_t value, std::int64_t most) {
    return value >= 0 && value <= most;
  };
  const std::int64_t room =
      is_within(found.segment, std::ssize(segments_) - 1) ? segments_[found.segment].bytes : -1;
  if (!is_within(found.offset, room) || !is_within(found.name_bytes, room - found.offset) ||
      !is_within(found.bytes, room - found.offset - found.name_bytes) ||
      !is_within(found.encoding, 1)) {
    refuse_damaged_pack(file_.path(), fmt::format("sample {}", index));
  }
  found.offset += static_cast<std::int64_t>(segments_[found.segment].offset);
  return found;
}

std::string RecordReader::name(std::int64_t index) const {
  const Row found = row(index);
  std::string text(found.name_bytes, '\0');
  file_.read_at(found.offset, text.data(), text.size());
  return text;
}

Record RecordReader::read(std::int64_t index) const {
  const Row found = row(index);
  Record record{.contents = std::string(found.name_bytes + found.bytes, '\0'),
                .encoding = static_cast<Record::Encoding>(found.encoding)};
  file_.read_at(found.offset, record.contents.data(), record.contents.size());
  record.name = record.contents.substr(0, found.name_bytes);
  record.contents.erase(0, found.name_bytes);
  if (checksum_of(record.contents) != found.checksum) {
    refuse_damaged_pack(file_.path(), in_quotes(record.name));
  }
  return record;
}

}  // namespace trainer
