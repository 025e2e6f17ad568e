#include "data/loader/tiles.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/shapes.h"

namespace trainer {
namespace {

Shape with_depth(const Shape& size, std::int64_t depth) {
  return size.size() == 3 ? size : with_batch(depth, size);
}

}  // namespace

TileGrid::TileGrid(Shape image, Shape tile) : image_(std::move(image)), tile_(std::move(tile)) {
  for (std::size_t axis = 0; axis < image_.size(); ++axis) {
    const std::int64_t stride = std::max<std::int64_t>(tile_[axis] * 3 / 4, 1);
    const std::int64_t beyond = std::max<std::int64_t>(image_[axis] - tile_[axis], 0);
    counts_.push_back(1 + (beyond + stride - 1) / stride);
  }
}

Shape TileGrid::origin(std::int64_t tile) const {
  Shape origin(image_.size());
  for (std::size_t axis = image_.size(); axis-- > 0; tile /= counts_[axis]) {
    if (counts_[axis] == 1) continue;
    origin[axis] = tile % counts_[axis] * (image_[axis] - tile_[axis]) / (counts_[axis] - 1);
  }
  return origin;
}

Tiles::Tiles(const Dataset& data, std::vector<Shape> sizes)
    : data_(data), sizes_(std::move(sizes)), first_tiles_{0}, held_(data.columns().inputs.size()) {
  for (std::int64_t image = 0; image < data.size(); ++image) {
    first_tiles_.push_back(first_tiles_.back() + grid(image).count());
  }
}

TileGrid Tiles::grid(std::int64_t image) const {
  return {sizes_[sizes_.size() == 1 ? 0 : image], without_last(data_.geometry().inputs[0])};
}

void Tiles::read(std::int64_t sample, std::int64_t /*epoch*/, const BatchRow& to,
                 Workbench& bench) const {
  const std::int64_t image =
      std::ranges::upper_bound(first_tiles_, sample) - first_tiles_.begin() - 1;
  const TileGrid tiles = grid(image);
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (image != held_image_) {
      const Column& column = data_.columns().inputs[i];
      const std::int64_t index = data_.selection()[image];
      column.read(index, bench);
      if (without_last(bench.sample.shape()) != tiles.image_size()) {
        throw InputError(fmt::format("{} has the shape {}, where the size {} was expected.",
                                     column.subject(index), to_string(bench.sample.shape()),
                                     to_string(tiles.image_size())),
                         "Give all inputs of a sample one size.");
      }
      std::swap(held_[i], bench.sample);
    }
    crop(held_[i], tiles.origin(sample - first_tiles_[image]), tiles.tile_size(), bench.sample);
    data_.deliver_input(i, {}, to, bench);
  }
  held_image_ = image;
}

Mosaic::Mosaic(TileGrid grid, std::int64_t channels)
    : grid_(std::move(grid)), weights_(element_count(grid_.image_size())) {
  std::ranges::fill(sums_.make_floats(with_last(grid_.image_size(), channels)), 0.0F);
}

void Mosaic::add(const float* tile) {
  const Shape origin = with_depth(grid_.origin(added_++), 0);
  const Shape image = with_depth(grid_.image_size(), 1);
  const Shape size = with_depth(grid_.tile_size(), 1);
  const std::int64_t channels = sums_.shape().back();
  const auto extent = [&](std::size_t axis) { return std::min(size[axis], image[axis]); };
  const auto ramp = [&](std::size_t axis, std::int64_t i) {
    return static_cast<float>(std::min(i + 1, size[axis] - i));
  };
  for (std::int64_t z = 0; z < extent(0); ++z) {
    for (std::int64_t y = 0; y < extent(1); ++y) {
      const std::int64_t start =
          ((origin[0] + z) * image[1] + origin[1] + y) * image[2] + origin[2];
      const float* from = tile + (z * size[1] + y) * size[2] * channels;
      float* to = &sums_.values<float>()[start * channels];
      for (std::int64_t x = 0; x < extent(2); ++x) {
        const float weight = ramp(0, z) * ramp(1, y) * ramp(2, x);
        weights_[start + x] += weight;
        for (std::int64_t c = 0; c < channels; ++c) *to++ += weight * *from++;
      }
    }
  }
}

Sample Mosaic::finish() && {
  const std::size_t channels = sums_.shape().back();
  const std::span<float> values = sums_.values<float>();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] /= weights_[i / channels];
  return std::move(sums_);
}

}  // namespace trainer
