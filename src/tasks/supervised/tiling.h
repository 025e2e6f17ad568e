#pragma once

// What predicting and scoring share, so that both see a large image in the same tiles.

#include "data/loader/tiles.h"
#include "runtime/runner.h"

namespace trainer {

/// Measures the images, and lays the tiles. Null unless the data's geometry is tiled. All ranks
/// call it together.
std::unique_ptr<Tiles> lay_tiles(const ArrayDataset& data, World& world, Log& log);

}  // namespace trainer
