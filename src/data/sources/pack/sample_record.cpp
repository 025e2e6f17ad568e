#include "data/sources/pack/sample_record.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::uint32_t value_bytes = 0;  ///< 1, or 4 for floats.
  std::uint32_t rank = 0;
  std::array<std::uint32_t, 4> shape{};
  std::array<std::uint32_t, 4> stored_size{};
};

}  // namespace

void write_record(const Sample& sample, const Shape& stored_size, std::vector<std::byte>& record) {
  ensure(is_spatial(sample.shape()) && stored_size.size() < 4, "a record is an image or a volume");
  Header header{sample.holds_bytes() ? 1U : 4U, static_cast<std::uint32_t>(sample.shape().size())};
  std::ranges::copy(sample.shape(), header.shape.begin());
  std::ranges::copy(stored_size, header.stored_size.begin());
  record.resize(sizeof header + sample.memory().size());
  std::memcpy(record.data(), &header, sizeof header);
  std::ranges::copy(sample.memory(), record.begin() + sizeof header);
}

bool read_record(std::span<const std::byte> record, Sample& sample, Shape& stored_size) {
  Header header;
  if (record.size() <= sizeof header) return false;
  std::memcpy(&header, record.data(), sizeof header);
  if (header.rank < 3 || header.rank > 4) return false;
  if (header.value_bytes != 1 && header.value_bytes != 4) return false;
  const Shape shape(header.shape.begin(), header.shape.begin() + header.rank);
  const std::span<const std::byte> values = record.subspan(sizeof header);
  const std::int64_t count = element_count(shape);
  if (count > kMaxElements || count * header.value_bytes != std::ssize(values)) return false;
  void* to = header.value_bytes == 1 ? static_cast<void*>(sample.make_bytes(shape).data())
                                     : sample.make_floats(shape).data();
  std::memcpy(to, values.data(), values.size());
  stored_size.assign(header.stored_size.begin(), header.stored_size.begin() + header.rank - 1);
  return true;
}

}  // namespace trainer
