#pragma once

// What predicting and scoring share, so that both see a large image in the same tiles.

#include "data/loader/tiles.h"
#include "runtime/runner.h"

namespace trainer {

/// Measures the images, and lays the tiles. Null unless the data's geometry is tiled. All ranks
/// call it together.
std::unique_ptr<Tiles> lay_tiles(const ArrayDataset& data, World& world, Log& log);

/// For each output, the floats of a step's samples along the first axis. `results` are this rank's,
/// and `outputs` their shapes for one sample. The process group calls it together, and its first
/// rank gets them.
std::vector<Sample> gather_outputs(const EpochIterator::Step& step, const std::byte* results,
                                   const std::vector<Shape>& outputs, const ProcessGroup& group,
                                   World& world);

}  // namespace trainer
