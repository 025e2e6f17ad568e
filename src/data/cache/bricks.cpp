#include "data/cache/bricks.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "data/shapes.h"

namespace trainer {
namespace {

constexpr std::size_t kBrickSumBytes = sizeof(std::uint32_t);

}  // namespace

Bricks::Bricks(const Shape& shape, bool holds_bytes, std::uint64_t seed)
    : size_(without_last(shape)),
      brick_(size_),
      counts_(size_.size()),
      channels_(shape.back()),
      holds_bytes_(holds_bytes),
      cell_bytes_(channels_ * (holds_bytes ? 1 : sizeof(float))),
      seed_(seed) {
  if (element_count(size_) * cell_bytes_ > kSmallBytes) {
    std::ranges::fill(brick_, size_.size() == 3 ? 16 : 64);
  }
  for (std::size_t axis = 0; axis < size_.size(); ++axis) {
    counts_[axis] = (size_[axis] + brick_[axis] - 1) / brick_[axis];
  }
}

std::uint64_t Bricks::bytes() const {
  return element_count(size_) * cell_bytes_ + element_count(counts_) * kBrickSumBytes;
}

/// Bricks at the far borders are smaller, and are not padded.
std::uint64_t Bricks::offset_of(const Patch& brick) const {
  std::int64_t cells = 0, number = 0, thickness = 1;
  for (std::size_t axis = 0; axis < size_.size(); ++axis) {
    cells = cells * size_[axis] + thickness * brick.origin[axis];
    number = number * counts_[axis] + brick.origin[axis] / brick_[axis];
    thickness *= brick.size[axis];
  }
  return cells * cell_bytes_ + number * kBrickSumBytes;
}

std::uint32_t Bricks::checksum_of(std::uint64_t offset, const std::byte* values,
                                  std::size_t count) const {
  return crc32_z(static_cast<std::uint32_t>(seed_ + offset), reinterpret_cast<const Bytef*>(values),
                 count);
}

bool Bricks::for_each_run(const Patch& patch, const std::function<bool(const Run&)>& visit) const {
  const std::size_t last = size_.size() - 1;
  Shape first(size_.size()), extent(size_.size()), place(size_.size());
  for (std::size_t axis = 0; axis <= last; ++axis) {
    first[axis] = patch.origin[axis] / brick_[axis] * brick_[axis];
    extent[axis] = patch.origin[axis] + patch.size[axis] - first[axis];
  }
  Run run;
  for (bool more = true; more;) {
    Patch& brick = run.bricks.emplace_back(Patch{first, brick_});
    for (std::size_t axis = 0; axis <= last; ++axis) {
      brick.origin[axis] += place[axis];
      brick.size[axis] = std::min(brick_[axis], size_[axis] - brick.origin[axis]);
    }
    run.bytes += bytes_of(brick) + kBrickSumBytes;
    more = advance_in_grid(place, brick_, extent);
    if (place[last] != 0) continue;
    run.offset = offset_of(run.bricks[0]);
    if (!visit(run)) return false;
    run.bricks.clear();
    run.bytes = 0;
  }
  return true;
}

void Bricks::write(const Sample& sample, const OpenFile& file, std::uint64_t offset,
                   std::vector<std::byte>& buffer) const {
  const Patch all = Patch::all_of(size_);
  for_each_run(all, [&](const Run& run) {
    if (buffer.size() < run.bytes) buffer.resize(run.bytes);
    std::size_t at = 0;
    for (const Patch& brick : run.bricks) {
      copy_overlap(sample.memory().data(), all, &buffer[at], brick, cell_bytes_);
      const std::uint32_t checksum = checksum_of(run.offset + at, &buffer[at], bytes_of(brick));
      std::memcpy(&buffer[at + bytes_of(brick)], &checksum, kBrickSumBytes);
      at += bytes_of(brick) + kBrickSumBytes;
    }
    file.write_at(offset + run.offset, buffer.data(), run.bytes);
    return true;
  });
}

bool Bricks::read(const OpenFile& file, std::uint64_t offset, const Patch& patch, Sample& sample,
                  std::vector<std::byte>& buffer) const {
  std::byte* values = make_values(sample, with_last(patch.size, channels_), holds_bytes_);
  return for_each_run(patch, [&](const Run& run) {
    if (buffer.size() < run.bytes) buffer.resize(run.bytes);
    if (!file.read_at(offset + run.offset, buffer.data(), run.bytes)) return false;
    std::size_t at = 0;
    for (const Patch& brick : run.bricks) {
      const std::uint32_t checksum = checksum_of(run.offset + at, &buffer[at], bytes_of(brick));
      if (std::memcmp(&buffer[at + bytes_of(brick)], &checksum, kBrickSumBytes) != 0) return false;
      copy_overlap(&buffer[at], brick, values, patch, cell_bytes_);
      at += bytes_of(brick) + kBrickSumBytes;
    }
    return true;
  });
}

}  // namespace trainer
