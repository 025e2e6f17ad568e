#include "data/sources/pack/sample_record.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "data/patch.h"
#include "data/shapes.h"
#include "formats/byte_order.h"
#include "formats/gzip.h"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::uint32_t value_bytes = 0;  ///< 1, or 4 for floats.
  std::uint32_t rank = 0;
  std::array<std::uint32_t, 4> shape{};
  std::array<std::uint32_t, 4> unused{};
};

}  // namespace

std::string deflate_sample(const Sample& sample) {
  ensure(is_spatial(sample.shape()), "a record is an image or a volume");
  Header header{sample.holds_bytes() ? 1U : 4U, static_cast<std::uint32_t>(sample.shape().size())};
  std::ranges::copy(sample.shape(), header.shape.begin());
  std::string plain(raw_bytes(std::array{header}));
  plain += raw_bytes(sample.memory());

  const std::uint64_t length = plain.size();
  uLongf bytes = compressBound(length);
  std::string result(raw_bytes(std::array{length}));
  result.resize(sizeof length + bytes);
  const int status = compress2(reinterpret_cast<Bytef*>(&result[sizeof length]), &bytes,
                               reinterpret_cast<const Bytef*>(plain.data()), length, Z_BEST_SPEED);
  if (status != Z_OK) throw std::bad_alloc();
  result.resize(sizeof length + bytes);
  if (sample.missing) result += raw_bytes(std::array{*sample.missing});
  return result;
}

bool inflate_sample(std::string_view contents, Sample& sample) {
  const auto length = Fields{contents}.at<std::uint64_t>(0);
  if (length <= sizeof(Header)) return false;
  contents.remove_prefix(sizeof length);
  if (length / kLargestDeflateRatio > contents.size()) return false;
  std::vector<std::byte> plain(length);
  uLongf bytes = length;
  uLong used = contents.size();
  const int status = uncompress2(reinterpret_cast<Bytef*>(plain.data()), &bytes,
                                 reinterpret_cast<const Bytef*>(contents.data()), &used);
  if (status != Z_OK) return false;

  Header header;
  std::memcpy(&header, plain.data(), sizeof header);
  if (header.rank < 3 || header.rank > 4) return false;
  if (header.value_bytes != 1 && header.value_bytes != 4) return false;
  const Shape shape(header.shape.begin(), header.shape.begin() + header.rank);
  const std::span values = std::span(plain).subspan(sizeof header);
  const std::int64_t count = element_count(shape);
  if (count > kMaxElements || count * header.value_bytes != std::ssize(values)) return false;
  std::ranges::copy(values, make_values(sample, shape, header.value_bytes == 1));
  if (contents.size() == used + sizeof(float)) sample.missing = Fields{contents}.at<float>(used);
  return true;
}

}  // namespace trainer
