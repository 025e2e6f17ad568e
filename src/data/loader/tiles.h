#pragma once

#include "data/array_dataset.h"

namespace trainer {

/// Covers an image with tiles that overlap by at least a quarter, in row-major order.
class TileGrid {
 public:
  TileGrid(Shape image, Shape tile);

  std::int64_t count() const { return element_count(counts_); }
  Shape origin(std::int64_t tile) const;
  const Shape& image_size() const { return image_; }
  const Shape& tile_size() const { return tile_; }
  /// As many tiles, all in the place of a single pixel.
  TileGrid collapsed() const;
  /// The same tiles at another resolution, at which each has this size.
  TileGrid scaled(const Shape& tile) const;

 private:
  Shape image_, tile_, counts_;
};

/// All tiles of all images, as one run of samples. Ranks therefore share even a single volume.
class Tiles : public Dataset {
 public:
  /// `sizes` are those of the data's images: one for each, or a single one for all.
  Tiles(const ArrayDataset& data, std::vector<Shape> sizes);

  const ArrayDataset& data() const { return data_; }
  /// Of the tiles' cores.
  TileGrid grid(std::int64_t image) const;
  /// The outputs' shapes once that image's tiles are joined.
  std::vector<Shape> whole_outputs(std::int64_t image) const;
  /// The same for all images, with free sizes if they differ.
  std::vector<Shape> whole_outputs() const;

  std::int64_t size() const override { return first_tiles_.back(); }
  /// Only the inputs: targets belong to whole images.
  BatchLayout fields() const override { return {.inputs = data_.fields().inputs}; }
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Scratch& scratch) const override;
  int threads() const override { return 1; }
  Names take_notes() const override { return data_.take_notes(); }
  LoaderMemory memory() const override;

  std::int64_t largest_image() const;
  /// What else rank 0 takes for an image once it is joined.
  void reserve_for_scoring(std::uint64_t bytes) { scoring_bytes_ = bytes; }

 private:
  const ArrayDataset& data_;
  std::vector<Shape> sizes_;
  std::vector<std::int64_t> first_tiles_;  ///< Of each image, and then the total.
  std::uint64_t scoring_bytes_ = 0;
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

/// Joins the outputs of all tiles, in their order, into those of whole images. An output without
/// positions, such as a class beside a mask, is the mean over the image's tiles.
class Stitcher {
 public:
  using Take = std::function<void(std::int64_t image, std::vector<Sample>& outputs)>;

  explicit Stitcher(const Tiles& tiles) : tiles_(tiles) {}

  /// For each output, the next tiles along the first axis. `take` gets each image that they
  /// complete, as a batch of one.
  void add(const std::vector<Sample>& batch, const Take& take);

 private:
  void begin_image();
  std::vector<Sample> finish_image();

  const Tiles& tiles_;
  std::int64_t image_ = 0;
  std::vector<Mosaic> mosaics_;  ///< One for each output.
};

}  // namespace trainer
