#pragma once

#include "data/columns.h"

namespace trainer {

/// The shapes that samples have in one use of the data, and the transforms that take them there.
/// Training may see random crops where validation sees whole images.
struct Geometry {
  /// Only training is augmented. Elsewhere a random crop becomes the whole image if the model takes
  /// it, else the centre; and for a prediction with a value at each position, tiles.
  Geometry(const Columns& columns, bool is_training);

  struct Target {
    TargetRule rule;  ///< Without free sizes.
    Shape shape;
    bool follows_input = false;  ///< It is moved as the leading input is.
    bool weights_follow = false;
  };

  Transforms transforms;
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  std::vector<Target> targets;
  bool is_tiled = false;

 private:
  void shape_with(const Columns& columns, Transforms chosen);
  Target shape_target(const Columns& columns, std::size_t k, bool moves) const;
  bool can_tile(const Columns& columns) const;
};

/// Whether an output of this size covers only the middle of the input, as it does where
/// convolutions do not pad. A stride leaves half or less.
bool is_inset(const Shape& output_size, const Shape& input_size);

}  // namespace trainer
