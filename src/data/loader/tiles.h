#pragma once

#include <mutex>

#include "data/dataset.h"

namespace trainer {

/// Covers an image with tiles that overlap by at least a quarter, in row-major order.
class TileGrid {
 public:
  TileGrid(Shape image, Shape tile);

  std::int64_t count() const { return element_count(counts_); }
  Shape origin(std::int64_t tile) const;
  const Shape& image_size() const { return image_; }
  const Shape& tile_size() const { return tile_; }

 private:
  Shape image_, tile_, counts_;
};

/// All tiles of all images, as one run of samples. Ranks therefore share even a single volume.
class Tiles : public Feed {
 public:
  /// `sizes` are those of the data's images.
  Tiles(const Dataset& data, std::vector<Shape> sizes);

  TileGrid grid(std::int64_t image) const;

  std::int64_t size() const override { return first_tiles_.back(); }
  BatchLayout fields() const override { return data_.fields(); }
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Workbench& bench) const override;
  int threads() const override { return 1; }
  Names take_notes() const override { return data_.take_notes(); }

 private:
  const Dataset& data_;
  std::vector<Shape> sizes_;
  std::vector<std::int64_t> first_tiles_;  ///< Of each image, and then the total.
  mutable std::mutex mutex_;
  mutable std::int64_t held_image_ = -1;
  mutable std::vector<Sample> held_;  ///< One for each input.
};

/// Puts one image's output together. A tile counts the less the nearer its border is, where it saw
/// the least, so no seam shows.
class Mosaic {
 public:
  Mosaic(TileGrid grid, std::int64_t channels);

  /// The next of the grid's tiles.
  void add(const float* tile);
  bool is_whole() const { return added_ == grid_.count(); }
  Sample finish() &&;

 private:
  TileGrid grid_;
  std::int64_t added_ = 0;
  Sample sums_;
  std::vector<float> weights_;
};

}  // namespace trainer
