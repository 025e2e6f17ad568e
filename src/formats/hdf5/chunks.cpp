// Writes a new array's chunks as they lie in the file. The library's own way copies each three
// times and sums it a byte at a time, which is half of what a checkpoint costs.

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "formats/hdf5/library.h"

namespace trainer {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Fletcher's checksum as HDF5 has it: over big-endian words, and zero only for all zeros.
std::uint32_t fletcher32(std::span<const std::uint16_t> words) {
  constexpr std::size_t kBlock = 256;  // Its sums fit 32 bits.
  std::uint64_t sum = 0, sum_of_sums = 0;
  for (std::size_t first = 0; first < words.size(); first += kBlock) {
    const auto count = static_cast<std::uint16_t>(std::min(kBlock, words.size() - first));
    std::uint32_t plain = 0, weighted = 0;
    for (std::uint16_t i = 0; i < count; ++i) {
      plain += words[first + i];
      weighted += std::uint32_t{words[first + i]} * static_cast<std::uint16_t>(count - i);
    }
    sum_of_sums += count * sum + weighted;
    sum += plain;
  }
  // Modulo 65,535, swapping a word's bytes is multiplying it by 256.
  const auto fold = [](std::uint64_t total) {
    return static_cast<std::uint32_t>(total == 0 ? 0 : 1 + (256 * total - 1) % 65'535);
  };
  return fold(sum_of_sums) << 16U | fold(sum);
}

}  // namespace

void Hdf5Array::write_whole(const Fetch& fetch) {
  const std::optional<Shape> cut = chunk();
  if (!cut) return;
  // Chunks are cut along one axis, and are 1 long on those before it, so each is a run of values.
  std::size_t axis = shape_.size() - 1;
  while (axis > 0 && (*cut)[axis] == shape_[axis]) --axis;
  const std::int64_t size = element_count(*cut), inner = size / (*cut)[axis];
  const std::int64_t total = element_count(shape_), line = shape_[axis] * inner;

  std::vector<std::uint16_t> stored(2 * (size + 1));
  const std::span<std::uint16_t> words = std::span(stored).first(2 * size);
  std::vector<hsize_t> corner(shape_.size());
  for (std::int64_t first = 0, count = 0; first < total; first += count) {
    count = std::min(size, line - first % line);
    std::memcpy(words.data(), fetch(first, count), count * sizeof(float));
    std::ranges::fill(words.subspan(2 * count), 0);
    const std::uint32_t checksum = fletcher32(words);
    std::memcpy(&stored[words.size()], &checksum, sizeof checksum);

    std::int64_t place = first;
    for (std::size_t a = shape_.size(); a-- > 0; place /= shape_[a]) corner[a] = place % shape_[a];
    const Hdf5Lock lock;
    const std::size_t bytes = std::span(stored).size_bytes();
    writing(H5Dwrite_chunk(dataset_, H5P_DEFAULT, 0, corner.data(), bytes, stored.data()), path_);
  }
}

}  // namespace trainer
