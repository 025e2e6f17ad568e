#pragma once

// How the cache stores a decoded image or volume: cut into bricks, in row-major order, each with a
// checksum behind it. A crop then reads and checks only the bricks that it touches. A small sample
// is one brick.

#include "data/cache/open_file.h"
#include "data/patch.h"

namespace trainer {

class Bricks {
 public:
  /// Up to here, reading all of a sample costs no more than finding a part of it.
  static constexpr std::uint64_t kSmallBytes = 256U << 10U;

  /// `seed` enters the checksums, so that another sample's bricks do not pass for these.
  Bricks(const Shape& shape, bool holds_bytes, std::uint64_t seed);

  std::uint64_t bytes() const;
  void write(const Sample& sample, const OpenFile& file, std::uint64_t offset,
             std::vector<std::byte>& buffer) const;
  /// False if a brick is missing or damaged.
  bool read(const OpenFile& file, std::uint64_t offset, const Patch& patch, Sample& sample,
            std::vector<std::byte>& buffer) const;

 private:
  /// Neighbours along the last axis, which are neighbours in the file too.
  struct Run {
    std::vector<Patch> bricks;
    std::uint64_t offset = 0, bytes = 0;
  };
  bool for_each_run(const Patch& patch, const std::function<bool(const Run&)>& visit) const;
  std::uint64_t offset_of(const Patch& brick) const;
  std::size_t bytes_of(const Patch& brick) const { return element_count(brick.size) * cell_bytes_; }
  std::uint32_t checksum_of(std::uint64_t offset, const std::byte* values, std::size_t count) const;

  Shape size_, brick_, counts_;
  std::int64_t channels_;
  bool holds_bytes_;
  std::size_t cell_bytes_;
  std::uint64_t seed_;
};

}  // namespace trainer
