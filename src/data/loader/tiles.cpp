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

bool has_positions(const ArrayDataset& data, const Shape& output) {
  return is_dense_output(output, data.geometry().inputs[data.columns().leader.value()]);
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

TileGrid TileGrid::scaled(const Shape& tile) const {
  TileGrid grid = *this;
  grid.tile_ = tile;
  for (std::size_t axis = 0; axis < tile.size(); ++axis) {
    const std::int64_t rounded = (image_[axis] * tile[axis] + tile_[axis] / 2) / tile_[axis];
    grid.image_[axis] = std::max<std::int64_t>(rounded, 1);
  }
  return grid;
}

TileGrid TileGrid::collapsed() const {
  TileGrid grid = *this;
  grid.image_ = grid.tile_ = Shape(tile_.size(), 1);
  return grid;
}

Tiles::Tiles(const ArrayDataset& data, std::vector<Shape> sizes)
    : data_(data), sizes_(std::move(sizes)), first_tiles_{0} {
  for (std::int64_t image = 0; image < data.size(); ++image) {
    first_tiles_.push_back(first_tiles_.back() + grid(image).count());
  }
}

TileGrid Tiles::grid(std::int64_t image) const {
  return {sizes_[sizes_.size() == 1 ? 0 : image], data_.geometry().tile_core};
}

std::vector<Shape> Tiles::whole_outputs(std::int64_t image) const {
  std::vector<Shape> shapes = data_.geometry().outputs;
  for (Shape& shape : shapes) {
    if (!has_positions(data_, shape)) continue;
    shape = with_last(grid(image).scaled(without_last(shape)).image_size(), shape.back());
  }
  return shapes;
}

std::vector<Shape> Tiles::whole_outputs() const {
  if (sizes_.size() == 1) return whole_outputs(0);
  std::vector<Shape> shapes = data_.geometry().outputs;
  for (Shape& shape : shapes) {
    if (has_positions(data_, shape)) std::fill(shape.begin(), shape.end() - 1, kFree);
  }
  return shapes;
}

std::int64_t Tiles::largest_image() const {
  return std::ranges::max_element(sizes_, {}, element_count) - sizes_.begin();
}

LoaderMemory Tiles::memory() const {
  LoaderMemory memory = data_.memory();
  memory.joining = scoring_bytes_;
  for (const Shape& output : whole_outputs(largest_image())) {
    // A mosaic has a weight beside each position's sums.
    const std::int64_t positions = is_spatial(output) ? element_count(without_last(output)) : 1;
    memory.joining += (element_count(output) + positions) * sizeof(float);
  }
  return memory;
}

void Tiles::read(std::int64_t sample, std::int64_t /*epoch*/, const BatchRow& to,
                 Scratch& scratch) const {
  const std::int64_t image =
      std::ranges::upper_bound(first_tiles_, sample) - first_tiles_.begin() - 1;
  const TileGrid tiles = grid(image);
  const Geometry& geometry = data_.geometry();
  // Round a core lies what the model needs to see beside it, mirrored at the image's borders.
  Shape origin = tiles.origin(sample - first_tiles_[image]);
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    origin[axis] -= (geometry.tile[axis] - geometry.tile_core[axis]) / 2;
  }
  const std::int64_t index = data_.selection()[image];
  for (std::size_t i = 0; i < geometry.inputs.size(); ++i) {
    const Column& column = data_.columns().inputs[i];
    if (!is_spatial(geometry.inputs[i])) {
      column.read(index, scratch);
      data_.check_indices(i, index, scratch.sample);
      data_.deliver_input(i, {}, to, scratch);
      continue;
    }
    const Shape size = column.read_crop(index, origin, geometry.tile, scratch);
    if (size != tiles.image_size()) {
      throw InputError(
          fmt::format("{} has the size {}, where {} was expected.", column.subject(index),
                      to_string(size), to_string(tiles.image_size())),
          "Give all inputs of a sample one size.");
    }
    resize(scratch, without_last(geometry.inputs[i]), column.filter());
    data_.deliver_input(i, {}, to, scratch);
  }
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

void Stitcher::add(const std::vector<Sample>& batch, const Take& take) {
  const std::int64_t rows = batch[0].shape()[0];
  for (std::int64_t row = 0; row < rows; ++row) {
    if (mosaics_.empty()) begin_image();
    for (std::size_t k = 0; k < batch.size(); ++k) {
      mosaics_[k].add(&batch[k].values<float>()[row * (batch[k].size() / rows)]);
    }
    if (!mosaics_[0].is_whole()) continue;
    std::vector<Sample> outputs = finish_image();
    take(image_++, outputs);
  }
}

void Stitcher::begin_image() {
  const TileGrid grid = tiles_.grid(image_);
  for (const Shape& output : tiles_.data().geometry().outputs) {
    if (has_positions(tiles_.data(), output)) {
      mosaics_.emplace_back(grid.scaled(without_last(output)), output.back());
    } else {
      mosaics_.emplace_back(grid.collapsed(), element_count(output));
    }
  }
}

std::vector<Sample> Stitcher::finish_image() {
  std::vector<Sample> outputs;
  for (const Shape& shape : tiles_.whole_outputs(image_)) {
    Mosaic& mosaic = mosaics_[outputs.size()];
    outputs.emplace_back(std::move(mosaic).finish()).reshape(with_batch(1, shape));
  }
  mosaics_.clear();
  return outputs;
}

}  // namespace trainer
