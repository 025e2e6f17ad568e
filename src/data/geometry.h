#pragma once

#include "data/columns.h"

namespace trainer {

/// The shapes that samples have in one use of the data, and the transforms that take them there.
/// Training may see random crops where validation sees whole images.
struct Geometry {
  /// Only training is augmented. Elsewhere a random crop becomes tiles, if an output has a value
  /// at each position. A classifier gets the whole image if it takes it, and else the centre.
  Geometry(const Columns& columns, bool is_training);

  /// That of an image whose tiles have been joined into outputs of these shapes.
  Geometry joined(const Columns& columns, const Shape& image_size,
                  const std::vector<Shape>& whole_outputs) const;

  struct Target {
    TargetRule rule;  ///< Without free sizes.
    Shape shape;
    bool follows_input = false;  ///< It is moved as the leading input is.
    bool weights_follow = false;
    Shape covered;  ///< The size of the middle of that input, which the output stands for.
  };

  Transforms transforms;
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  std::vector<Target> targets;
  bool is_tiled = false;
  Shape tile;       ///< The size that is cut from an image.
  Shape tile_core;  ///< Its middle, which the outputs stand for.

 private:
  void shape_with(const Columns& columns, Transforms chosen);
  Target shape_target(const Columns& columns, std::size_t k, bool moves) const;
  void choose_tiles(const Columns& columns);
};

/// Whether an output has a value for each position of such an input, and not one for all of it.
bool is_dense_output(const Shape& output, const Shape& input);

/// Whether an output of this size covers only the middle of the input, as it does where
/// convolutions do not pad. A stride leaves half or less.
bool is_inset(const Shape& output_size, const Shape& input_size);

}  // namespace trainer
